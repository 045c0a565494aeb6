package cpucheck

/*
#if !defined(__BLST_PORTABLE__) && !defined(__BLST_NO_ASM__)
#define REQUIRES_ADX 1

#include <cpuid.h>
#include <stdio.h>
#include <unistd.h>

__attribute__((constructor(101))) static void check_cpu_features(void) {
	const unsigned required = bit_ADX | bit_BMI2;
	unsigned eax, ebx, ecx, edx;
	if (__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && (ebx & required) == required) {
		return;
	}
	fputs("trestle: this build needs a CPU with the ADX and BMI2 instructions, and this CPU lacks them; "
		"use the portable build of `make dist`, or build again with CGO_CFLAGS='-O2 -D__BLST_PORTABLE__'\n", stderr);
	_exit(1);
}
#else
#define REQUIRES_ADX 0
#endif
*/
import "C"

func init() { requiresADX = C.REQUIRES_ADX == 1 }
