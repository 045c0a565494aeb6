// Package cpucheck stops the program with a clear error if blst was built for instructions that the CPU lacks.
//
// blst's Go binding always defines __ADX__ on amd64, and selects its code at run time only if CGO_CFLAGS defines
// __BLST_PORTABLE__. Otherwise its C constructor dies of SIGILL before any Go code runs. The check is therefore a C
// constructor with a higher priority, compiled under the same CGO_CFLAGS.
package cpucheck

var requiresADX bool

// RequiresADX reports whether this build runs only on a CPU with ADX and BMI2.
func RequiresADX() bool { return requiresADX }
