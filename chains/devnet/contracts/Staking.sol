// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.39;

import {Owned} from "./Owned.sol";

/// The subset of the hub's staking contract that the bridge reads. The deployer stakes for validators, and activates
/// and deactivates them. A stake cannot be withdrawn.
contract Staking is Owned {
    struct Validator {
        bool exists;
        bool active;
        uint256 stakedAmount;
        uint256 deactivatedAtBlock;
        bytes blsPubKey;
    }

    mapping(address validator => Validator) public validatorInfo;

    function stake(address validator, bytes calldata blsPubKey) external payable onlyOwner {
        require(msg.value > 0 && blsPubKey.length == 48, "Staking: needs a stake and a compressed key");
        validatorInfo[validator] =
            Validator(true, true, validatorInfo[validator].stakedAmount + msg.value, 0, blsPubKey);
    }

    function setActive(address validator, bool active) external onlyOwner {
        Validator storage info = validatorInfo[validator];
        require(info.exists, "Staking: unknown validator");
        info.active = active;
        info.deactivatedAtBlock = active ? 0 : block.number;
    }
}
