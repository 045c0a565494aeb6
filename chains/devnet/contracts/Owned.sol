// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.39;

/// A contract that its deployer administers.
abstract contract Owned {
    address public immutable owner = msg.sender;

    error NotOwner();

    modifier onlyOwner() {
        require(msg.sender == owner, NotOwner());
        _;
    }
}
