// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.39;

/// The identifiers and the message layout that both ends of a route share.
library Protocol {
    uint8 internal constant MESSAGE_VERSION = 3;
    uint256 internal constant HEADER_SIZE = 77;

    /// One end of a route.
    struct End {
        uint64 chainId;
        uint32 domain;
        address router;
    }

    function routeId(bytes32 assetId, End memory from, End memory to) internal pure returns (bytes32) {
        return keccak256(
            abi.encode(
                keccak256("XITA_ROUTE_INSTANCE_V315"),
                assetId,
                from.chainId,
                from.domain,
                to.chainId,
                to.domain,
                from.router,
                to.router
            )
        );
    }

    function toBytes32(address account) internal pure returns (bytes32) {
        return bytes32(uint256(uint160(account)));
    }

    function toAddress(bytes32 padded) internal pure returns (address) {
        require(uint256(padded) >> 160 == 0, "Protocol: not an address");
        return address(uint160(uint256(padded)));
    }

    function origin(bytes calldata message) internal pure returns (uint32) {
        return uint32(bytes4(message[5:9]));
    }

    function sender(bytes calldata message) internal pure returns (bytes32) {
        return bytes32(message[9:41]);
    }

    function destination(bytes calldata message) internal pure returns (uint32) {
        return uint32(bytes4(message[41:45]));
    }

    function recipient(bytes calldata message) internal pure returns (bytes32) {
        return bytes32(message[45:HEADER_SIZE]);
    }

    function body(bytes calldata message) internal pure returns (bytes calldata) {
        return message[HEADER_SIZE:];
    }
}
