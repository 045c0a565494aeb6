// Multicall is creation code that is never deployed. An eth_call without a recipient runs it and returns the bytes that
// it would deploy, so one call makes many reads at one block without any contract on the chain.
//
// The input follows the code, as groups of reads that differ only in their arguments (sizes in bytes):
//
//     target (20) | selector (4) | argumentsSize (2) | maxResultSize (2) | readCount (2) | readCount * arguments
//
// The output is a zero byte, because deployed code must not start with 0xEF, and then for each read one of:
//
//     n                       the result is the single word n, with n < 0xFE
//     0xFE | size (2) | data  any other result of at most maxResultSize bytes
//     0xFF                    the read reverted, or its result exceeds maxResultSize
//
// The output is compact because each byte is charged as deployed code. ../multicall_codec.go is the Go side.
object "Multicall" {
    code {
        let input := datasize("Multicall")
        // Memory holds the output from offset 0. The memory from outputEnd on is scratch space.
        let outputEnd := 1

        for {} lt(input, codesize()) {} {
            codecopy(outputEnd, input, 32)
            let header := mload(outputEnd)
            input := add(input, 30)

            let target := shr(96, header)
            let selector := shl(224, shr(64, header))
            let argumentsSize := and(shr(48, header), 0xFFFF)
            let maxResultSize := and(shr(32, header), 0xFFFF)

            for { let readCount := and(shr(16, header), 0xFFFF) } readCount { readCount := sub(readCount, 1) } {
                mstore(outputEnd, selector)
                codecopy(add(outputEnd, 4), input, argumentsSize)
                input := add(input, argumentsSize)
                outputEnd := add(outputEnd, executeRead(target, outputEnd, add(4, argumentsSize), maxResultSize))
            }
        }
        return(0, outputEnd)

        // executeRead calls target with the callSize bytes at offset, overwrites them with the encoded result, and
        // returns the size of that encoding.
        function executeRead(target, offset, callSize, maxResultSize) -> encodedSize {
            // SECURITY: each read has its own gas limit, so a contract that burns all gas cannot fail other reads.
            let gasLimit := add(200000, mul(maxResultSize, 128))
            // SECURITY: a read that lacks gas must not be reported as a revert of its target.
            if lt(gas(), mul(gasLimit, 2)) { revert(0, 0) }

            encodedSize := 1
            let isSuccess := staticcall(gasLimit, target, offset, callSize, offset, 32)
            if and(isSuccess, and(eq(returndatasize(), 32), lt(mload(offset), 0xFE))) {
                mstore8(offset, mload(offset))
                leave
            }
            if or(iszero(isSuccess), gt(returndatasize(), maxResultSize)) {
                mstore8(offset, 0xFF)
                leave
            }
            mstore(offset, shl(232, or(0xFE0000, returndatasize())))
            returndatacopy(add(offset, 3), 0, returndatasize())
            encodedSize := add(3, returndatasize())
        }
    }
}
