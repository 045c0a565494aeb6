// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.39;

import {ERC20Router} from "./ERC20Router.sol";
import {Gateway} from "./Gateway.sol";
import {Mailbox} from "./Mailbox.sol";
import {NativeRouter} from "./NativeRouter.sol";
import {Protocol} from "./Protocol.sol";
import {Router} from "./Router.sol";
import {SourceRegistry} from "./SourceRegistry.sol";
import {ValidatorRegistry} from "./ValidatorRegistry.sol";

/// Lets any account register a route. It creates every router and Gateway itself, so the local end of a route is always
/// authentic. The remote router is never checked.
contract RouteFactory {
    SourceRegistry public immutable registry;
    Mailbox public immutable mailbox;
    address public immutable ism;

    /// The account that created each router, which alone may create its route.
    mapping(address router => address) public routerCreator;

    event RouterCreated(address indexed router);

    error NotRouterCreator();

    constructor(
        ValidatorRegistry validators,
        uint32 hubDomain,
        uint256 feeWei,
        Mailbox localMailbox,
        address securityModule
    ) {
        registry = new SourceRegistry(validators, hubDomain, feeWei);
        mailbox = localMailbox;
        ism = securityModule;
    }

    /// Creates a router for token, or for the chain's own coin if token is zero.
    function createRouter(bytes32 assetId, address token) external returns (address router) {
        router = token == address(0)
            ? address(new NativeRouter(mailbox, ism, assetId))
            : address(new ERC20Router(mailbox, ism, assetId, token));
        routerCreator[router] = msg.sender;
        emit RouterCreated(router);
    }

    /// Gives router a Gateway, and registers its one route, to remoteRouter on the chain remoteChainId.
    function createRoute(
        Router router,
        uint64 remoteChainId,
        uint32 remoteDomain,
        address remoteRouter,
        address remoteToken
    ) external {
        require(routerCreator[address(router)] == msg.sender, NotRouterCreator());
        bytes32 routeId = Protocol.routeId(
            router.assetId(),
            Protocol.End(uint64(block.chainid), router.localDomain(), address(router)),
            Protocol.End(remoteChainId, remoteDomain, remoteRouter)
        );
        Gateway gateway = new Gateway(registry, router, routeId, remoteDomain, remoteRouter);
        router.connect(address(gateway), remoteChainId, remoteDomain, remoteRouter);
        registry.registerRouteInstance(
            router.assetId(),
            remoteChainId,
            remoteDomain,
            router.token(),
            remoteToken,
            address(gateway),
            address(router),
            address(mailbox),
            gateway.dispatchHook(),
            remoteRouter
        );
    }
}
