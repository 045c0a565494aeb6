// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.39;

import {Protocol} from "./Protocol.sol";
import {ValidatorRegistry} from "./ValidatorRegistry.sol";

/// The outbound routes of one chain, and their common validator fee. A route is never changed or removed.
contract SourceRegistry {
    struct Route {
        bytes32 assetId;
        uint64 destinationChainId;
        address sourceToken;
        address destinationToken;
        address gateway;
        address sourceRouter;
        address mailbox;
        address dispatchHook;
        address destinationRouter;
    }

    struct RouteView {
        uint64 sourceChainId;
        uint32 sourceDomain;
        address gateway;
        address sourceRouter;
        address mailbox;
        address dispatchHook;
        address destinationRouter;
        uint256 validatorFeeWei;
        bool enabled;
    }

    struct FeeProposal {
        uint64 sourceChainId;
        uint32 sourceDomain;
        address registry;
        uint64 setId;
        uint64 nonce;
        uint64 validUntil;
        uint256 validatorFeeWei;
    }

    /// The only account that may add routes: the RouteFactory that created this registry.
    address public immutable factory = msg.sender;
    uint256 public immutable activationBlock = block.number;
    uint64 public immutable sourceChainId = uint64(block.chainid);
    uint32 public immutable sourceDomain;
    uint32 public immutable hubDomain;
    ValidatorRegistry public immutable governanceRegistry;

    uint256 public validatorFeeWei;
    uint64 public sourceFeeNonce;
    uint64 private routeCount;
    mapping(uint32 destinationDomain => mapping(bytes32 routeId => Route)) private routes;

    event RouteAdded(
        uint32 indexed destinationDomain,
        bytes32 indexed routeId,
        address indexed gateway,
        address sourceRouter,
        address destinationRouter,
        uint256 validatorFeeWei,
        uint64 nonce
    );
    event SourceFeeInitialized(uint256 validatorFeeWei, uint64 validatorSetId);
    event SourceFeeUpdated(uint256 previousFeeWei, uint256 newFeeWei, uint64 indexed nonce, uint64 validatorSetId);

    error NotFactory();
    error InvalidRoute();
    error RouteExists();
    error InvalidFeeQuorum();
    error ExpiredFeeProposal();
    error InvalidFeeNonce();

    constructor(ValidatorRegistry validators, uint32 hub, uint256 feeWei) {
        require(feeWei > 0, "SourceRegistry: zero fee");
        governanceRegistry = validators;
        sourceDomain = validators.destinationDomain();
        hubDomain = hub;
        validatorFeeWei = feeWei;
        emit SourceFeeInitialized(feeWei, validators.setId());
    }

    function registerRouteInstance(
        bytes32 assetId,
        uint64 destinationChainId,
        uint32 destinationDomain,
        address sourceToken,
        address destinationToken,
        address gateway,
        address sourceRouter,
        address mailbox,
        address dispatchHook,
        address destinationRouter
    ) external returns (bytes32 routeId) {
        require(msg.sender == factory, NotFactory());
        require(assetId != 0 && destinationChainId != 0 && destinationDomain != 0, InvalidRoute());
        require(destinationChainId != sourceChainId && destinationDomain != sourceDomain, InvalidRoute());
        require(sourceDomain == hubDomain || destinationDomain == hubDomain, InvalidRoute());
        require(gateway != address(0) && mailbox != address(0) && dispatchHook != address(0), InvalidRoute());
        require(sourceRouter != address(0) && destinationRouter != address(0), InvalidRoute());

        routeId = Protocol.routeId(
            assetId,
            Protocol.End(sourceChainId, sourceDomain, sourceRouter),
            Protocol.End(destinationChainId, destinationDomain, destinationRouter)
        );
        require(!exists(destinationDomain, routeId), RouteExists());
        routes[destinationDomain][routeId] = Route(
            assetId,
            destinationChainId,
            sourceToken,
            destinationToken,
            gateway,
            sourceRouter,
            mailbox,
            dispatchHook,
            destinationRouter
        );
        emit RouteAdded(
            destinationDomain, routeId, gateway, sourceRouter, destinationRouter, validatorFeeWei, ++routeCount
        );
    }

    function applySourceFee(FeeProposal calldata fee, bytes calldata signerBitmap, bytes calldata aggregateSignature)
        external
    {
        require(fee.sourceChainId == sourceChainId && fee.sourceDomain == sourceDomain, InvalidFeeQuorum());
        require(fee.registry == address(this) && fee.validatorFeeWei > 0, InvalidFeeQuorum());
        require(block.timestamp <= fee.validUntil, ExpiredFeeProposal());
        require(fee.nonce == sourceFeeNonce + 1, InvalidFeeNonce());
        require(fee.setId == governanceRegistry.setId(), InvalidFeeQuorum());
        bytes memory payload = abi.encodePacked(
            "XITA_SOURCE_FEE_V315",
            fee.sourceChainId,
            fee.sourceDomain,
            fee.registry,
            fee.setId,
            fee.nonce,
            fee.validUntil,
            fee.validatorFeeWei
        );
        bool signed = governanceRegistry.verifyQuorum(fee.setId, payload, signerBitmap, aggregateSignature);
        require(signed, InvalidFeeQuorum());

        emit SourceFeeUpdated(validatorFeeWei, fee.validatorFeeWei, fee.nonce, fee.setId);
        validatorFeeWei = fee.validatorFeeWei;
        sourceFeeNonce = fee.nonce;
    }

    function exists(uint32 destinationDomain, bytes32 routeId) public view returns (bool) {
        return routes[destinationDomain][routeId].gateway != address(0);
    }

    /// Returns zeros for an unknown route.
    function getRoute(uint32 destinationDomain, bytes32 routeId) external view returns (RouteView memory found) {
        if (!exists(destinationDomain, routeId)) return found;
        Route storage route = routes[destinationDomain][routeId];
        return RouteView(
            sourceChainId,
            sourceDomain,
            route.gateway,
            route.sourceRouter,
            route.mailbox,
            route.dispatchHook,
            route.destinationRouter,
            validatorFeeWei,
            true
        );
    }

    function assetRoute(uint32 destinationDomain, bytes32 routeId)
        external
        view
        returns (bytes32 assetId, uint64 destinationChainId, address sourceToken, address destinationToken)
    {
        Route storage route = routes[destinationDomain][routeId];
        return (route.assetId, route.destinationChainId, route.sourceToken, route.destinationToken);
    }
}
