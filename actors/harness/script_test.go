package harness_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/trestle/trestle/actors/harness"
)

func TestInvalidScenarioFailsBeforeRun(t *testing.T) {
	const validPrefix = "send t alpha>hub\nrun 1m\n"
	for text, expected := range map[string]string{
		"sned u alpha>hub":                     `line 3: sned u alpha>hub: unknown command "sned": expected one of `,
		"expect runing":                        `line 3: expect runing: unknown fact "runing": expected one of actor, `,
		"provider alpha a ded":                 `unknown provider fault "ded"`,
		"disk ful":                             `invalid value "ful": expected one of full, `,
		"expect running om=v1":                 `unknown or repeated option "om"`,
		"deliver t quickly":                    `unexpected argument "quickly"`,
		"replay votes t az=v1":                 `unknown or repeated option "az"`,
		"crash on=v9":                          `unknown validator "v9"`,
		"expect attested u":                    `unknown transfer "u"`,
		"expect attested":                      "missing argument: a transfer",
		"expect votes t > many":                `the operator > takes an integer, got "many"`,
		"expect votes t > 1 2":                 "the operator > takes 1 value, got 2",
		"expect not votes t > 1":               `"not" cannot be combined with the operator >`,
		"expect head hub > $h":                 "unknown variable $h",
		"run 5":                                `invalid duration "5"`,
		"reorg alpha depth=deep":               `invalid number "deep"`,
		"send u alpha>hub block=500":           "block=500 is allowed only before any time has passed",
		"committee":                            "committee must be the first command",
		"repeat 2\nrun 1s":                     "line 3: repeat has no matching end",
		"end":                                  "line 3: end: end has no matching repeat",
		"stop now":                             "stop takes no arguments",
		"repeat 2\nsend u alpha>hub\nend":      `line 4: send u alpha>hub: duplicate transfer name "u"`,
		"expect not running\nprovider hub x y": `line 4: provider hub x y: unknown provider or endpoint "x"`,
	} {
		result := harness.Run(harness.Options{Scenario: validPrefix + text})
		if result.Err == nil || !strings.Contains(result.Report(), expected) {
			t.Errorf("%q: got %v, expected %s", text, result.Err, expected)
		}
		if result.Turns > 0 || result.Elapsed > 0 {
			t.Errorf("%q: ran %d turns in %s, expected none", text, result.Turns, result.Elapsed)
		}
	}
}

func TestFailedLineReportsValues(t *testing.T) {
	for _, test := range []struct{ scenario, expected string }{
		{
			"send t alpha>hub\nexpect attested t",
			`line 2: expect attested t: fact "attested": v0 t: expected == true, actual "false"; v1 t: `,
		},
		{"send t hub>alpha\nawait 1m votes t > 4", `fact "votes" after 1m0s: t: expected > 4, actual "4"`},
		{"send t hub>alpha\nrun 1m\nexpect not voted t on=v1", `v1 t: expected == false, actual "true"`},
		{"remember h head hub\nrun 4s\nexpect head hub < $h+2", `hub: expected < 1002, actual "1002"`},
		{"send t alpha>hub count=3\nexpect attested t", `actual "false"; and 4 more`},
		{"expect actor gossip restart > 0", `v0: expected > 0, actual "none"`},
		{"send t alpha>hub\ndeliver t", "line 2: deliver t: no running validator has an attestation of t"},
		{"panic alpha/raeder/a", `unknown actor "alpha/raeder/a"`},
	} {
		err := harness.Run(harness.Options{Scenario: test.scenario}).Err
		if err == nil || !strings.Contains(err.Error(), test.expected) {
			t.Errorf("%q: got %v, expected %s", test.scenario, err, test.expected)
		}
	}
}

func TestScenarioAcceptsBOMTabsAndCRLF(t *testing.T) {
	const scenario = "\ufeff# A comment.\r\n\r\nrepeat\t2\r\n\tsend t{i} hub>alpha\r\nend\r\nawait 1m attested t1,t2"
	runExpectingSuccess(t, harness.Options{Scenario: scenario})
}

// Two of three providers with the same Byzantine fault exceed the worker's fault tolerance, which the checkers must
// detect.
func TestByzantineMajorityViolatesInvariant(t *testing.T) {
	for fault, expected := range map[string]string{
		"forge": "true-votes", "tamper": "true-votes", "wrong-hash": "no-false-alarm",
	} {
		scenario := "run 1m\nprovider alpha a,b " + fault + "\nsend t alpha>hub\nrun 2m"
		err := harness.Run(harness.Options{Scenario: scenario}).Err
		if violation, ok := errors.AsType[*harness.Violation](err); !ok || violation.Invariant != expected {
			t.Errorf("%s: got %v, expected a violation of %s", fault, err, expected)
		}
	}
}

func TestOutOfRangeOptionsAreRejected(t *testing.T) {
	invalid := []harness.Options{{Validators: harness.MaxValidators + 1}, {Transfers: -1}, {Duration: -1}}
	for _, options := range invalid {
		if result := harness.Run(options); result.Err == nil || result.Turns > 0 {
			t.Errorf("%+v was run, expected an error", options)
		}
	}
}
