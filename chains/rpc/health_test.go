package rpc_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/trestle/trestle/chains/rpc"
)

// collectCoolDowns records err each time the cool-down ends, and returns the cool-downs in seconds.
func collectCoolDowns(health *rpc.Health, now *time.Duration, err error, failureCount int) (seconds []int) {
	for range failureCount {
		health.Record(*now, err, 0)
		wait := health.RemainingCoolDown(*now)
		*now, seconds = *now+wait, append(seconds, int(wait.Seconds()))
	}
	return seconds
}

func TestCoolDownsByClass(t *testing.T) {
	for _, tc := range []struct {
		err      error
		expected []int
	}{
		{context.DeadlineExceeded, []int{1, 2, 4, 8, 16, 32, 60, 60, 60}},
		{&rpc.Error{Class: rpc.RateLimited}, []int{2, 4, 8, 16, 32, 64, 120, 120}},
		{&rpc.Error{Class: rpc.RateLimited, Wait: time.Millisecond}, []int{2}},
		{&rpc.Error{Class: rpc.RateLimited, Wait: 7 * time.Second}, []int{7, 7, 8}},
		{&rpc.Error{Class: rpc.RateLimited, Wait: 1000 * time.Hour}, []int{600}},
		{&rpc.Error{Class: rpc.RateLimited, Quota: true}, []int{300, 600, 1200, 1800}},
		{&rpc.Error{Class: rpc.Auth}, []int{60, 120, 240, 480, 600}},
		{&rpc.Error{Class: rpc.WrongChain}, []int{60, 120}},
	} {
		var health rpc.Health
		got := collectCoolDowns(&health, new(time.Duration), tc.err, len(tc.expected))
		if !slices.Equal(got, tc.expected) || health.LastErrorClass() != rpc.ClassOf(tc.err) ||
			health.IsQuotaExhausted() != (tc.expected[0] == 300) {
			t.Errorf("%v: cool-downs %v, expected %v; %+v", tc.err, got, tc.expected, health)
		}
	}
}

func TestCallSpecificErrorsCauseNoCoolDown(t *testing.T) {
	errs := []error{context.Canceled, &rpc.Error{Class: rpc.Transient, Kind: rpc.KindCanceled}}
	for _, class := range []rpc.Class{
		rpc.RangeTooLarge, rpc.TooManyResults, rpc.BatchTooLarge, rpc.Pruned, rpc.Behind, rpc.Unsupported, rpc.Reverted,
	} {
		errs = append(errs, &rpc.Error{Class: class})
	}
	for _, err := range errs {
		var health rpc.Health
		health.Record(0, err, 0)
		if health != (rpc.Health{}) {
			t.Errorf("%v: %+v", err, health)
		}
		health.Record(0, &rpc.Error{Class: rpc.RateLimited}, 0)
		health.Record(0, err, 0)
		if health.RemainingCoolDown(0) == 0 {
			t.Errorf("%v ended a cool-down", err)
		}
	}
}

func TestConcurrentFailuresCountOnce(t *testing.T) {
	var health rpc.Health
	for i := range 20 {
		health.Record(time.Duration(i)*time.Millisecond, context.DeadlineExceeded, 0.5)
	}
	if got := health.RemainingCoolDown(0); got != 1125*time.Millisecond {
		t.Errorf("wait %s, expected one second and its jitter", got)
	}
	health.Record(time.Second, &rpc.Error{Class: rpc.Auth}, 0)
	health.Record(time.Second, context.DeadlineExceeded, 0)
	if health.RemainingCoolDown(time.Second) != time.Minute || health.LastErrorClass() != rpc.Auth {
		t.Errorf("%+v, expected a minute after the Auth error", health)
	}
}

func TestSuccessEndsCoolDownButKeepsFailureCount(t *testing.T) {
	var health rpc.Health
	var now time.Duration
	collectCoolDowns(&health, &now, context.DeadlineExceeded, 4)
	now -= time.Second
	health.Record(now, nil, 0)
	if health.RemainingCoolDown(now) != 0 || health.LastErrorClass() != "" {
		t.Errorf("%+v after a success", health)
	}
	health.Record(now, nil, 0)
	if got := collectCoolDowns(&health, &now, context.DeadlineExceeded, 1); got[0] != 4 {
		t.Errorf("four failures, two successes and a failure give a cool-down of %d s, expected 4", got[0])
	}
}
