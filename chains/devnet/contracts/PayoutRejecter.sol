// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.39;

import {NativeRouter} from "./NativeRouter.sol";

/// A recipient that rejects native coin, so that a native payout to it is deferred.
contract PayoutRejecter {
    /// Has the router pay this contract's deferred coin to another account. Anyone may call it.
    function withdrawPayout(NativeRouter router, address payoutRecipient) external {
        router.withdrawPendingNativeXGR(payoutRecipient);
    }
}
