// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.39;

import {Owned} from "./Owned.sol";

/// The relayer list of a token locker, which is all that relayer authorization reads. It locks nothing.
contract MultiSigERC20Locker is Owned {
    address[] public relayers;
    mapping(address account => bool) public isRelayer;
    uint256 public threshold = 1;

    event RelayerAdded(address indexed relayer);
    event RelayerRevoked(address indexed relayer);
    event ThresholdChanged(uint256 threshold);

    function addRelayer(address relayer) external onlyOwner {
        require(relayer != address(0) && !isRelayer[relayer], "Locker: zero or already a relayer");
        isRelayer[relayer] = true;
        relayers.push(relayer);
        emit RelayerAdded(relayer);
    }

    /// The last relayer moves into the freed index.
    function revokeRelayer(address relayer) external onlyOwner {
        require(isRelayer[relayer], "Locker: not a relayer");
        require(relayers.length > threshold, "Locker: lower the threshold first");
        uint256 index;
        while (relayers[index] != relayer) index++;
        relayers[index] = relayers[relayers.length - 1];
        relayers.pop();
        delete isRelayer[relayer];
        emit RelayerRevoked(relayer);
    }

    function setThreshold(uint256 signatures) external onlyOwner {
        require(signatures > 0 && signatures <= relayers.length, "Locker: threshold out of range");
        threshold = signatures;
        emit ThresholdChanged(signatures);
    }

    function relayerCount() external view returns (uint256) {
        return relayers.length;
    }

    function getRelayers() external view returns (address[] memory) {
        return relayers;
    }
}
