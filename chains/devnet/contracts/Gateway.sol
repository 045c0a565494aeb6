// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.39;

import {FeeVault} from "./FeeVault.sol";
import {Router} from "./Router.sol";
import {SourceRegistry} from "./SourceRegistry.sol";
import {TestToken} from "./TestToken.sol";

/// The only entry point of a route. It collects the validator fee and emits the operation that validators scan for.
contract Gateway {
    SourceRegistry public immutable ilnRegistry;
    Router public immutable warpRouter;
    /// Zero for the chain's own coin.
    address public immutable warpToken;
    address public immutable mailbox;
    address public immutable dispatchHook;
    FeeVault public immutable feeVault;
    bytes32 public immutable routeId;
    uint32 public immutable destinationDomain;
    address public immutable destinationRouter;

    event ILNOperation(
        bytes32 indexed routeId, bytes32 indexed messageId, uint32 indexed destinationDomain, uint256 validatorFeeWei
    );

    error UnknownRoute();
    error InvalidTransfer();
    error IncorrectValue(uint256 requiredWei, uint256 givenWei);

    constructor(SourceRegistry registry, Router router, bytes32 route, uint32 destination, address remoteRouter) {
        ilnRegistry = registry;
        warpRouter = router;
        warpToken = router.token();
        mailbox = address(router.mailbox());
        dispatchHook = router.mailbox().defaultHook();
        routeId = route;
        destinationDomain = destination;
        destinationRouter = remoteRouter;
        feeVault = new FeeVault(registry.governanceRegistry(), route, destination);
    }

    function bridge(uint32 destination, bytes32 recipient, uint256 amount) external payable returns (bytes32 id) {
        (uint256 fee, uint256 routerValue, uint256 total, uint256 tokens) = quoteILN(destination, recipient, amount);
        require(msg.value == total, IncorrectValue(total, msg.value));
        if (tokens > 0) {
            require(TestToken(warpToken).transferFrom(msg.sender, address(warpRouter), tokens), InvalidTransfer());
        }
        id = warpRouter.transferRemote{value: routerValue}(destination, recipient, amount);
        feeVault.allocate{value: fee}(id);
        emit ILNOperation(routeId, id, destination, fee);
    }

    function quoteILN(uint32 destination, bytes32 recipient, uint256 amount)
        public
        view
        returns (
            uint256 routeValidatorFeeWei,
            uint256 routerNativeValueWei,
            uint256 totalNativeValueWei,
            uint256 totalTokenAmount
        )
    {
        require(destination == destinationDomain && ilnRegistry.exists(destination, routeId), UnknownRoute());
        // A recipient wider than an address could never be paid.
        require(amount > 0 && recipient != 0 && uint256(recipient) >> 160 == 0, InvalidTransfer());
        routeValidatorFeeWei = validatorFeeWei();
        routerNativeValueWei = warpRouter.quoteValue(recipient, amount);
        totalNativeValueWei = routeValidatorFeeWei + routerNativeValueWei;
        totalTokenAmount = warpToken == address(0) ? 0 : amount;
    }

    function validatorFeeWei() public view returns (uint256) {
        return ilnRegistry.validatorFeeWei();
    }
}
