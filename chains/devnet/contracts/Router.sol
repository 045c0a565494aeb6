// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.39;

import {Mailbox} from "./Mailbox.sol";
import {Owned} from "./Owned.sol";
import {Protocol} from "./Protocol.sol";

/// One end of a router pair. It holds an asset's collateral, sends for its Gateway alone, and pays out what the
/// remote router sent.
abstract contract Router is Owned {
    Mailbox public immutable mailbox;
    address public immutable interchainSecurityModule;
    bytes32 public immutable assetId;
    /// Zero for the chain's own coin.
    address public immutable token;
    uint32 public immutable localDomain;

    address public gateway;
    Protocol.End private remote;

    event SentTransferRemote(uint32 indexed destination, bytes32 indexed recipient, uint256 amount);
    event ReceivedTransferRemote(uint32 indexed origin, bytes32 indexed recipient, uint256 amount);

    error AlreadyConnected();
    error NotGateway();
    error NotMailbox();
    error UnknownRouter();

    constructor(Mailbox localMailbox, address ism, bytes32 asset, address erc20) {
        mailbox = localMailbox;
        interchainSecurityModule = ism;
        assetId = asset;
        token = erc20;
        localDomain = localMailbox.localDomain();
    }

    function connect(address routeGateway, uint64 chainId, uint32 domain, address router) external onlyOwner {
        require(gateway == address(0), AlreadyConnected());
        gateway = routeGateway;
        remote = Protocol.End(chainId, domain, router);
    }

    /// The Gateway has moved any tokens here already, and sends what quoteValue asked for.
    function transferRemote(uint32 destination, bytes32 recipient, uint256 amount) external payable returns (bytes32) {
        require(msg.sender == gateway, NotGateway());
        require(destination == remote.domain, UnknownRouter());
        emit SentTransferRemote(destination, recipient, amount);
        return mailbox.dispatch{value: msg.value - getNativePrincipal(amount)}(
            destination, routers(destination), abi.encode(recipient, amount)
        );
    }

    function handle(uint32 origin, bytes32 sender, bytes calldata body) external payable {
        require(msg.sender == address(mailbox), NotMailbox());
        require(sender != 0 && sender == routers(origin), UnknownRouter());
        (bytes32 recipient, uint256 amount) = abi.decode(body, (bytes32, uint256));
        emit ReceivedTransferRemote(origin, recipient, amount);
        payOut(Protocol.toAddress(recipient), amount);
    }

    /// The coin that a transfer needs: the Mailbox's fee and any native principal.
    function quoteValue(bytes32 recipient, uint256 amount) external view returns (uint256) {
        uint32 domain = remote.domain;
        return getNativePrincipal(amount)
            + mailbox.quoteDispatch(domain, routers(domain), abi.encode(recipient, amount));
    }

    function verifyInboundRoute(uint64 originChainId, uint32 originDomain, address originRouter, bytes32 signedRouteId)
        external
        view
        returns (bool)
    {
        return originChainId == remote.chainId && originDomain == remote.domain && originRouter == remote.router
            && signedRouteId == Protocol.routeId(assetId, remote, getLocalEnd());
    }

    function xetaRouteIdForDomain(uint32 domain) external view returns (bytes32) {
        return routers(domain) == 0 ? bytes32(0) : Protocol.routeId(assetId, getLocalEnd(), remote);
    }

    function routers(uint32 domain) public view returns (bytes32) {
        return domain == remote.domain ? Protocol.toBytes32(remote.router) : bytes32(0);
    }

    function payOut(address recipient, uint256 amount) internal virtual;

    function getNativePrincipal(uint256 amount) private view returns (uint256) {
        return token == address(0) ? amount : 0;
    }

    function getLocalEnd() private view returns (Protocol.End memory) {
        return Protocol.End(uint64(block.chainid), localDomain, address(this));
    }
}
