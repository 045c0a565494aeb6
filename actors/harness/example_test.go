package harness_test

import (
	"fmt"
	"time"

	"github.com/trestle/trestle/actors/harness"
)

func Example() {
	options := harness.Options{Seed: 7, Validators: 4, Transfers: 10, Duration: 3 * time.Minute}
	result := harness.Run(options)
	if result.Err != nil {
		fmt.Println(result.Report())
	}
	fmt.Println("transfers:", result.Transfers)
	fmt.Println("replays exactly:", harness.Run(options).Digest == result.Digest)
	// Output:
	// transfers: 10
	// replays exactly: true
}

func Example_scenario() {
	result := harness.Run(harness.Options{Scenario: `
		crash on=v2,v3
		send t alpha>hub
		run 2m
		expect votes t == 2
		expect not attested t

		start on=v2
		await 1m attested t on=v0,v1,v2
	`})
	fmt.Println(result.Err)
	// Output: <nil>
}
