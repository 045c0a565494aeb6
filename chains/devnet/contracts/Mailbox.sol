// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.39;

import {Owned} from "./Owned.sol";
import {Protocol} from "./Protocol.sol";

interface IRecipient {
    function interchainSecurityModule() external view returns (address);
    function handle(uint32 origin, bytes32 sender, bytes calldata body) external payable;
}

interface ISecurityModule {
    function verify(bytes calldata metadata, bytes calldata message) external returns (bool);
}

/// The subset of a Hyperlane v3 Mailbox that the bridge uses, with the same ABI, events and revert texts, so that the
/// two are interchangeable. Dispatch is free.
contract Mailbox is Owned {
    using Protocol for bytes;

    uint32 public immutable localDomain;
    address public defaultIsm;
    uint32 public nonce;
    mapping(bytes32 messageId => bool) public delivered;

    event Dispatch(address indexed sender, uint32 indexed destination, bytes32 indexed recipient, bytes message);
    event DispatchId(bytes32 indexed messageId);
    event Process(uint32 indexed origin, bytes32 indexed sender, address indexed recipient);
    event ProcessId(bytes32 indexed messageId);

    constructor(uint32 domain) {
        localDomain = domain;
    }

    function setDefaultIsm(address module) external onlyOwner {
        require(module.code.length > 0, "Mailbox: default ISM not contract");
        defaultIsm = module;
    }

    /// A route must name a hook. With no fee to collect, this Mailbox is its own hook.
    function defaultHook() external view returns (address) {
        return address(this);
    }

    function quoteDispatch(uint32, bytes32, bytes calldata) external pure returns (uint256) {
        return 0;
    }

    function dispatch(uint32 destination, bytes32 recipient, bytes calldata body)
        external
        payable
        returns (bytes32 id)
    {
        require(msg.value == 0, "Mailbox: dispatch is free");
        bytes memory message = abi.encodePacked(
            Protocol.MESSAGE_VERSION, nonce++, localDomain, Protocol.toBytes32(msg.sender), destination, recipient, body
        );
        id = keccak256(message);
        emit Dispatch(msg.sender, destination, recipient, message);
        emit DispatchId(id);
    }

    function process(bytes calldata metadata, bytes calldata message) external payable {
        require(uint8(message[0]) == Protocol.MESSAGE_VERSION, "Mailbox: bad version");
        require(message.destination() == localDomain, "Mailbox: unexpected destination");
        bytes32 id = keccak256(message);
        require(!delivered[id], "Mailbox: already delivered");
        delivered[id] = true;

        address recipient = Protocol.toAddress(message.recipient());
        emit Process(message.origin(), message.sender(), recipient);
        emit ProcessId(id);
        require(ISecurityModule(recipientIsm(recipient)).verify(metadata, message), "Mailbox: ISM verification failed");
        IRecipient(recipient).handle{value: msg.value}(message.origin(), message.sender(), message.body());
    }

    function recipientIsm(address recipient) public view returns (address) {
        try IRecipient(recipient).interchainSecurityModule() returns (address module) {
            if (module != address(0)) return module;
        } catch {}
        return defaultIsm;
    }
}
