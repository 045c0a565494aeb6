// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.39;

import {Mailbox} from "./Mailbox.sol";
import {Router} from "./Router.sol";
import {TestToken} from "./TestToken.sol";

/// Locks and releases an ERC-20 token.
contract ERC20Router is Router {
    constructor(Mailbox localMailbox, address ism, bytes32 asset, address erc20)
        Router(localMailbox, ism, asset, erc20)
    {
        require(erc20 != address(0), "ERC20Router: no token");
    }

    function payOut(address recipient, uint256 amount) internal override {
        require(TestToken(token).transfer(recipient, amount), "ERC20Router: transfer failed");
    }
}
