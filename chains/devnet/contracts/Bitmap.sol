// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.39;

/// A signer bitmap: a minimal big-endian integer whose bit i represents member i.
library Bitmap {
    function has(bytes calldata bitmap, uint256 index) internal pure returns (bool) {
        return index / 8 < bitmap.length && (uint8(bitmap[bitmap.length - 1 - index / 8]) >> (index % 8)) & 1 == 1;
    }

    /// Returns how many of `size` members signed, or zero if the bitmap is padded or has a bit at `size` or above.
    function count(bytes calldata bitmap, uint256 size) internal pure returns (uint256 signers) {
        if (bitmap.length == 0 || bitmap[0] == 0 || bitmap.length > (size + 7) / 8) return 0;
        for (uint256 i; i < bitmap.length * 8; i++) {
            if (!has(bitmap, i)) continue;
            if (i >= size) return 0;
            signers++;
        }
    }
}
