// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.39;

/// Pays out the chain's own coin.
library Coin {
    error PaymentRejected(address recipient);

    function pay(address recipient, uint256 amount) internal {
        (bool paid,) = recipient.call{value: amount}("");
        require(paid, PaymentRejected(recipient));
    }
}
