//go:build race

package harness_test

const isRaceDetectorEnabled = true
