// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.39;

import {Field, Fp} from "./Field.sol";

/// Converts between compressed (ZCash) points and the EIP-2537 form. An invalid or infinite point yields empty bytes.
/// The precompiles check the rest: that coordinates are below p, on the curve and in the subgroup.
library Points {
    using Field for Fp;

    uint8 private constant FLAGS = 0xe0;
    uint8 private constant COMPRESSED = 0x80;
    uint8 private constant LARGER_Y = 0x20;

    function compressG1(bytes calldata point) internal pure returns (bytes memory) {
        if (point.length != 128) return "";
        (Fp memory x, Fp memory y) = abi.decode(point, (Fp, Fp));
        if (x.hi >> 125 != 0 || y.hi >> 125 != 0) return "";
        uint256 flags = y.isLarger() ? COMPRESSED | LARGER_Y : COMPRESSED;
        return abi.encodePacked(uint128(x.hi | (flags << 120)), x.lo);
    }

    /// Solves y^2 = x^3 + 4.
    function expandG1(bytes calldata point) internal view returns (bytes memory) {
        if (point.length != 48 || !isFinite(point)) return "";
        Fp memory x = readFlaggedCoordinate(point);
        (Fp memory y, bool exists) = x.cube().add(Fp(0, 4)).sqrt();
        if (!exists) return "";
        return abi.encode(x, y.isLarger() == hasSignBit(point) ? y : y.neg());
    }

    /// Solves y^2 = x^3 + 4(1 + u), where x = x0 + x1 u and u^2 = -1.
    function expandG2(bytes calldata point) internal view returns (bytes memory) {
        if (point.length != 96 || !isFinite(point)) return "";
        Fp memory x1 = readFlaggedCoordinate(point);
        Fp memory x0 = readCoordinate(point[48:]);
        (Fp memory y0, Fp memory y1, bool exists) = sqrt2(
            x0.cube().sub(triple(x0.mul(x1.square()))).add(Fp(0, 4)),
            triple(x1.mul(x0.square())).sub(x1.cube()).add(Fp(0, 4))
        );
        if (!exists) return "";
        if ((y1.isZero() ? y0 : y1).isLarger() != hasSignBit(point)) (y0, y1) = (y0.neg(), y1.neg());
        return abi.encode(x0, x1, y0, y1);
    }

    /// The root of a0 + a1 u, by way of its norm n: y0^2 = (a0 + n) / 2 for one of n and -n, and y1 = a1 / 2 y0.
    function sqrt2(Fp memory a0, Fp memory a1) private view returns (Fp memory y0, Fp memory y1, bool exists) {
        Fp memory norm;
        (norm, exists) = a0.square().add(a1.square()).sqrt();
        if (!exists) return (y0, y1, false);
        (y0, exists) = a0.add(norm).half().sqrt();
        if (!exists) (y0, exists) = a0.sub(norm).half().sqrt();
        y1 = a1.half().mul(y0.inverse());
    }

    function triple(Fp memory a) private pure returns (Fp memory) {
        return a.add(a).add(a);
    }

    function isFinite(bytes calldata point) private pure returns (bool) {
        return uint8(point[0]) & FLAGS & ~LARGER_Y == COMPRESSED;
    }

    function hasSignBit(bytes calldata point) private pure returns (bool) {
        return uint8(point[0]) & LARGER_Y != 0;
    }

    /// The coordinate that shares its first byte with the flags.
    function readFlaggedCoordinate(bytes calldata point) private pure returns (Fp memory x) {
        x = readCoordinate(point);
        x.hi &= ~(uint256(FLAGS) << 120);
    }

    function readCoordinate(bytes calldata data) private pure returns (Fp memory) {
        return Fp(uint128(bytes16(data[:16])), uint256(bytes32(data[16:48])));
    }
}
