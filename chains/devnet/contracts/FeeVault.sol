// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.39;

import {Coin} from "./Coin.sol";
import {ValidatorRegistry} from "./ValidatorRegistry.sol";

/// Holds one Gateway's validator fees for the set that was current when each was paid.
contract FeeVault {
    uint64 private constant DEFAULT_EPOCHS = 32;

    /// Must stay in storage slot 0, which the devnet's providers override to forge a transfer.
    mapping(bytes32 messageId => uint64) public allocatedSetId;
    mapping(uint64 setId => uint256) private totals;
    mapping(address validator => mapping(uint64 setId => uint256)) private paid;
    mapping(address validator => uint64 setId) private settledBefore;

    address public immutable gateway = msg.sender;
    ValidatorRegistry public immutable validatorRegistry;
    bytes32 public immutable routeId;
    uint32 public immutable destinationDomain;

    event FeeAllocated(bytes32 indexed messageId, uint64 indexed validatorSetId, uint256 amountWei);

    error NotGateway();
    error InvalidAllocation();

    constructor(ValidatorRegistry validators, bytes32 route, uint32 destination) {
        validatorRegistry = validators;
        routeId = route;
        destinationDomain = destination;
    }

    function allocate(bytes32 messageId) external payable {
        require(msg.sender == gateway, NotGateway());
        uint64 setId = validatorRegistry.setId();
        require(msg.value > 0 && setId != 0 && !allocatedOperation(messageId), InvalidAllocation());
        allocatedSetId[messageId] = setId;
        totals[setId] += msg.value;
        emit FeeAllocated(messageId, setId, msg.value);
    }

    function claim() external {
        claim(DEFAULT_EPOCHS);
    }

    /// Pays the caller's share of at most maxEpochs sets, oldest first.
    function claim(uint64 maxEpochs) public {
        uint64 current = validatorRegistry.setId();
        uint64 setId = getFirstUnsettledSet(msg.sender);
        uint256 amount;
        for (uint64 i; i < maxEpochs && setId <= current; i++) {
            uint256 share = computeUnpaidShare(msg.sender, setId);
            if (share > 0) paid[msg.sender][setId] += share;
            amount += share;
            setId++;
        }
        // The current set can still receive fees, so it is never settled.
        settledBefore[msg.sender] = setId > current ? current : setId;
        Coin.pay(msg.sender, amount);
    }

    function allocatedOperation(bytes32 messageId) public view returns (bool) {
        return allocatedSetId[messageId] != 0;
    }

    function claimable(address validator) external view returns (uint256 amountWei) {
        (amountWei,,) = claimablePage(validator, getFirstUnsettledSet(validator), type(uint64).max);
    }

    function claimablePage(address validator, uint64 from, uint64 maxEpochs)
        public
        view
        returns (uint256 amountWei, uint64 nextSetId, bool hasMore)
    {
        uint64 current = validatorRegistry.setId();
        for (nextSetId = from; nextSetId <= current && nextSetId - from < maxEpochs; nextSetId++) {
            amountWei += computeUnpaidShare(validator, nextSetId);
        }
        hasMore = nextSetId <= current;
    }

    function getFirstUnsettledSet(address validator) private view returns (uint64) {
        return settledBefore[validator] == 0 ? 1 : settledBefore[validator];
    }

    /// A set's total is split evenly, and the lowest indexes get the remainder.
    function computeUnpaidShare(address validator, uint64 setId) private view returns (uint256) {
        uint256 total = totals[setId];
        if (total == 0) return 0;
        address[] memory members = validatorRegistry.membersOf(setId);
        for (uint256 i; i < members.length; i++) {
            if (members[i] != validator) continue;
            return total / members.length + (i < total % members.length ? 1 : 0) - paid[validator][setId];
        }
        return 0;
    }
}
