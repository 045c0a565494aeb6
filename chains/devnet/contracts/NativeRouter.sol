// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.39;

import {Coin} from "./Coin.sol";
import {Mailbox} from "./Mailbox.sol";
import {Router} from "./Router.sol";

/// Locks and releases the chain's own coin. A recipient that rejects it cannot block a delivery: the coin is kept
/// for it to collect.
contract NativeRouter is Router {
    uint256 private constant PAYOUT_GAS = 30_000;

    mapping(address recipient => uint256) public pendingNativeXGR;
    uint256 public totalPendingNativeXGR;

    event NativeDeliveryDeferred(address indexed recipient, uint256 amount);
    event PendingNativeXGRWithdrawn(address indexed beneficiary, address indexed payoutRecipient, uint256 amount);

    error InsufficientUnreservedNativeXGR(uint256 requiredWei, uint256 availableWei);
    error NothingToWithdraw();

    constructor(Mailbox localMailbox, address ism, bytes32 asset)
        Router(localMailbox, ism, asset, address(0))
    {}

    /// Accepts collateral.
    receive() external payable {}

    function withdrawPendingNativeXGR(address payoutRecipient) external {
        uint256 amount = pendingNativeXGR[msg.sender];
        require(amount > 0, NothingToWithdraw());
        require(payoutRecipient != address(0), Coin.PaymentRejected(payoutRecipient));
        delete pendingNativeXGR[msg.sender];
        totalPendingNativeXGR -= amount;
        emit PendingNativeXGRWithdrawn(msg.sender, payoutRecipient, amount);
        Coin.pay(payoutRecipient, amount);
    }

    function payOut(address recipient, uint256 amount) internal override {
        uint256 available = address(this).balance - totalPendingNativeXGR;
        require(amount <= available, InsufficientUnreservedNativeXGR(amount, available));
        (bool paid,) = recipient.call{value: amount, gas: PAYOUT_GAS}("");
        if (paid) return;
        pendingNativeXGR[recipient] += amount;
        totalPendingNativeXGR += amount;
        emit NativeDeliveryDeferred(recipient, amount);
    }
}
