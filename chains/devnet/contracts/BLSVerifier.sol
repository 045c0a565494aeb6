// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.39;

import {Bitmap} from "./Bitmap.sol";
import {Field, Fp} from "./Field.sol";
import {Points} from "./Points.sol";

/// Checks an aggregate BLS12-381 signature on the EIP-2537 precompiles. It checks the pairing, not the threshold,
/// and leaves it to the caller to admit only keys whose possession was proved.
contract BLSVerifier {
    uint8 private constant COMPRESSED = 1;
    uint8 private constant EIP2537 = 2;

    bytes private constant DST = "BLS_SIG_BLS12381G2_XMD:SHA-256_SSWU_RO_POP_";
    bytes private constant MINUS_G1 = hex"00000000000000000000000000000000"
        hex"17f1d3a73197d7942695638c4fa9ac0fc3688c4f9774b905a14e3a3f171bac586c55e83ff97a1aeffb3af00adb22c6bb"
        hex"00000000000000000000000000000000"
        hex"114d1d6855d545a8aa7d76c8cf2e21f267816aef1db507c96655b9d5caac42364e6f38ba0ecb751bad54dcd6b939c2ca";

    address private constant G1_ADD = address(0x0b);
    address private constant G2_ADD = address(0x0d);
    address private constant PAIRING = address(0x0f);
    address private constant MAP_TO_G2 = address(0x11);
    /// A precompile that rejects its input consumes all the gas that it was given.
    uint256 private constant PRECOMPILE_GAS = 150_000;

    /// The encoding of keys and signatures that this verifier takes: 1 for compressed, 2 for EIP-2537.
    uint8 public immutable keyFormat;

    constructor(uint8 format) {
        require(format == COMPRESSED || format == EIP2537, "BLSVerifier: unknown format");
        keyFormat = format;
    }

    function verify(
        bytes calldata message,
        bytes[] calldata publicKeys,
        bytes calldata signerBitmap,
        bytes calldata aggregateSignature
    ) external view returns (bool) {
        if (Bitmap.count(signerBitmap, publicKeys.length) == 0) return false;
        bytes memory key = sumSignerKeys(publicKeys, signerBitmap);
        bytes memory signature = aggregateSignature;
        if (keyFormat == COMPRESSED) signature = Points.expandG2(aggregateSignature);
        if (!isFinite(key, 128) || !isFinite(signature, 256)) return false;

        // e(key, H(message)) * e(-G, signature) = 1
        bytes memory result = callPrecompile(PAIRING, bytes.concat(key, hashToG2(message), MINUS_G1, signature));
        return result.length == 32 && abi.decode(result, (bool));
    }

    function sumSignerKeys(bytes[] calldata keys, bytes calldata bitmap) private view returns (bytes memory sum) {
        sum = new bytes(128);
        for (uint256 i; i < keys.length; i++) {
            if (!Bitmap.has(bitmap, i)) continue;
            bytes memory key = keys[i];
            if (keyFormat == COMPRESSED) key = Points.expandG1(keys[i]);
            if (!isFinite(key, 128)) return "";
            sum = callPrecompile(G1_ADD, bytes.concat(sum, key));
            if (sum.length == 0) return "";
        }
    }

    /// hash_to_curve of RFC 9380: expand_message_xmd to four field elements, two maps to the curve, and their sum.
    function hashToG2(bytes calldata message) private view returns (bytes memory) {
        bytes memory dst = abi.encodePacked(DST, uint8(DST.length));
        bytes32 seed = sha256(abi.encodePacked(new bytes(64), message, uint16(256), uint8(0), dst));
        bytes32 previous;
        Fp[4] memory u;
        for (uint8 i; i < 4; i++) {
            bytes32 high = sha256(abi.encodePacked(seed ^ previous, 2 * i + 1, dst));
            previous = sha256(abi.encodePacked(seed ^ high, 2 * i + 2, dst));
            u[i] = Field.reduce(Fp(uint256(high), uint256(previous)));
        }
        bytes memory first = callPrecompile(MAP_TO_G2, abi.encode(u[0], u[1]));
        return callPrecompile(G2_ADD, bytes.concat(first, callPrecompile(MAP_TO_G2, abi.encode(u[2], u[3]))));
    }

    /// The precompiles write infinity as zeros.
    function isFinite(bytes memory point, uint256 size) private pure returns (bool) {
        return point.length == size && keccak256(point) != keccak256(new bytes(size));
    }

    /// Returns empty bytes if the precompile rejects the input.
    function callPrecompile(address precompile, bytes memory input) private view returns (bytes memory) {
        (bool ok, bytes memory output) = precompile.staticcall{gas: PRECOMPILE_GAS}(input);
        return ok ? output : bytes("");
    }
}
