// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.39;

import {Protocol} from "./Protocol.sol";
import {Router} from "./Router.sol";
import {ValidatorRegistry} from "./ValidatorRegistry.sol";

/// The interchain security module. It accepts a message if a quorum of the current set signed its payload.
contract ISM {
    using Protocol for bytes;

    struct Authorization {
        uint64 sourceChainId;
        uint32 sourceDomain;
        uint32 destinationDomain;
        bytes32 routeId;
        uint64 setId;
        uint64 sourceBlockNumber;
        address sourceRegistry;
        address gateway;
        address sourceRouter;
        address sourceMailbox;
        address destinationRouter;
        uint256 validatorFeeWei;
        bytes32 messageId;
    }

    struct Metadata {
        Authorization authorization;
        bytes signerBitmap;
        bytes aggregateSignature;
    }

    uint8 public constant moduleType = 0;
    ValidatorRegistry public immutable registry;
    uint32 public immutable destinationDomain;

    constructor(ValidatorRegistry validators) {
        registry = validators;
        destinationDomain = validators.destinationDomain();
    }

    function verify(bytes calldata metadata, bytes calldata message) external view returns (bool) {
        Metadata memory proof = abi.decode(metadata, (Metadata));
        Authorization memory a = proof.authorization;
        return isComplete(a) && matchesMessage(a, message) && a.destinationDomain == destinationDomain
            && a.setId == registry.setId()
            && Router(a.destinationRouter).verifyInboundRoute(
                a.sourceChainId, a.sourceDomain, a.sourceRouter, a.routeId
            )
            && registry.verifyQuorum(a.setId, encodeAuthorization(a), proof.signerBitmap, proof.aggregateSignature);
    }

    /// The bytes that validators sign.
    function encodeAuthorization(Authorization memory a) public view returns (bytes memory) {
        return bytes.concat(
            "XITA_DIRECT_MESSAGE_V1",
            abi.encodePacked(a.sourceChainId, a.sourceDomain, a.destinationDomain, a.routeId),
            abi.encodePacked(a.setId, a.sourceBlockNumber),
            abi.encodePacked(a.sourceRegistry, a.gateway, a.sourceRouter, a.sourceMailbox, a.destinationRouter),
            abi.encodePacked(a.validatorFeeWei, a.messageId, address(this), registry)
        );
    }

    function isComplete(Authorization memory a) private pure returns (bool) {
        return a.sourceChainId != 0 && a.sourceDomain != 0 && a.routeId != 0 && a.sourceBlockNumber != 0
            && a.sourceRegistry != address(0) && a.gateway != address(0) && a.sourceRouter != address(0)
            && a.sourceMailbox != address(0) && a.destinationRouter != address(0) && a.validatorFeeWei != 0;
    }

    function matchesMessage(Authorization memory a, bytes calldata message) private pure returns (bool) {
        return message.length >= Protocol.HEADER_SIZE && keccak256(message) == a.messageId
            && message.origin() == a.sourceDomain && message.sender() == Protocol.toBytes32(a.sourceRouter)
            && message.destination() == a.destinationDomain
            && message.recipient() == Protocol.toBytes32(a.destinationRouter);
    }
}
