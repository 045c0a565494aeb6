// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.39;

/// An element of BLS12-381's base field. Its two words are its EIP-2537 encoding.
struct Fp {
    uint256 hi;
    uint256 lo;
}

/// Arithmetic modulo the 381-bit prime p. Whatever exceeds two words is left to the modexp precompile.
library Field {
    uint256 private constant P_HI = 0x1a0111ea397fe69a4b1ba7b6434bacd7;
    uint256 private constant P_LO = 0x64774b84f38512bf6730d2a0f6b0f6241eabfffeb153ffffb9feffffffffaaab;
    address private constant MODEXP = address(0x05);

    function add(Fp memory a, Fp memory b) internal pure returns (Fp memory sum) {
        sum = addUnreduced(a, b);
        if (!isLess(sum, getPrime())) sum = subUnreduced(sum, getPrime());
    }

    function sub(Fp memory a, Fp memory b) internal pure returns (Fp memory) {
        return subUnreduced(isLess(a, b) ? addUnreduced(a, getPrime()) : a, b);
    }

    function neg(Fp memory a) internal pure returns (Fp memory) {
        return sub(Fp(0, 0), a);
    }

    function half(Fp memory a) internal pure returns (Fp memory) {
        if (a.lo & 1 == 1) a = addUnreduced(a, getPrime());
        return Fp(a.hi >> 1, (a.lo >> 1) | (a.hi << 255));
    }

    /// modexp cannot multiply, but it can square, and 2ab = (a + b)^2 - a^2 - b^2.
    function mul(Fp memory a, Fp memory b) internal view returns (Fp memory) {
        return half(sub(sub(square(add(a, b)), square(a)), square(b)));
    }

    function square(Fp memory a) internal view returns (Fp memory) {
        return pow(a, hex"02");
    }

    function cube(Fp memory a) internal view returns (Fp memory) {
        return pow(a, hex"03");
    }

    /// Reduces a 512-bit integer modulo p.
    function reduce(Fp memory a) internal view returns (Fp memory) {
        return pow(a, hex"01");
    }

    function inverse(Fp memory a) internal view returns (Fp memory) {
        return pow(a, encodeBigEndian(Fp(P_HI, P_LO - 2)));
    }

    /// Since p = 3 mod 4, a square's root is its power (p + 1) / 4.
    function sqrt(Fp memory a) internal view returns (Fp memory root, bool exists) {
        root = pow(a, encodeBigEndian(half(half(Fp(P_HI, P_LO + 1)))));
        exists = isZero(sub(square(root), a));
    }

    function isZero(Fp memory a) internal pure returns (bool) {
        return a.hi | a.lo == 0;
    }

    /// Whether a is the larger of a and -a, which is what a compressed point's sign bit records.
    function isLarger(Fp memory a) internal pure returns (bool) {
        return isLess(neg(a), a);
    }

    function pow(Fp memory base, bytes memory power) private view returns (Fp memory) {
        (bool ok, bytes memory result) =
            MODEXP.staticcall(bytes.concat(abi.encode(64, power.length, 48, base), power, encodeBigEndian(getPrime())));
        require(ok, "Field: modexp failed");
        return abi.decode(bytes.concat(bytes16(0), result), (Fp));
    }

    function encodeBigEndian(Fp memory a) private pure returns (bytes memory) {
        return abi.encodePacked(uint128(a.hi), a.lo);
    }

    function getPrime() private pure returns (Fp memory) {
        return Fp(P_HI, P_LO);
    }

    function isLess(Fp memory a, Fp memory b) private pure returns (bool) {
        return a.hi < b.hi || (a.hi == b.hi && a.lo < b.lo);
    }

    function addUnreduced(Fp memory a, Fp memory b) private pure returns (Fp memory sum) {
        unchecked {
            sum.lo = a.lo + b.lo;
            sum.hi = a.hi + b.hi + (sum.lo < a.lo ? 1 : 0);
        }
    }

    function subUnreduced(Fp memory a, Fp memory b) private pure returns (Fp memory) {
        unchecked {
            return Fp(a.hi - b.hi - (a.lo < b.lo ? 1 : 0), a.lo - b.lo);
        }
    }
}
