// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.39;

import {Bitmap} from "./Bitmap.sol";
import {BLSVerifier} from "./BLSVerifier.sol";
import {Coin} from "./Coin.sol";
import {Owned} from "./Owned.sol";
import {Points} from "./Points.sol";

/// One chain's validator sets. The deployer adds the genesis validators and activates set 1; after that only a
/// quorum of the current set can change it.
contract ValidatorRegistry is Owned {
    struct Transition {
        uint64 expectedSetId;
        uint64 validUntil;
        uint8 action;
        address validator;
        bytes blsPublicKey;
        bytes blsPublicKeyEIP2537;
    }

    /// A validator with a key whose possession it proved. Sets hold the indexes of these records.
    struct Identity {
        address validator;
        bytes key;
        bytes keyEIP2537;
    }

    struct MemberRecord {
        uint32 identity;
        uint224 reserveWei;
    }

    uint8 private constant ADD = 1;
    uint8 private constant REMOVE = 2;
    uint8 private constant COMPRESSED = 1;
    uint256 private constant MAX_VALIDITY = 600;
    uint256 private constant UNMETERED_GAS = 35_000;

    uint8 public constant registryVersion = 3;
    uint64 public immutable originChainId;
    uint32 public immutable destinationDomain;
    BLSVerifier public immutable verifier;
    uint8 public immutable verifierKeyFormat;
    uint256 public immutable minimumDeactivationReserveWei;
    uint256 public immutable maxExecutorReimbursementWei;

    uint64 public setId;
    mapping(uint64 setId => bytes32) public validatorSetCommitment;
    mapping(address account => uint256) public claimable;

    uint32 private identityCount;
    mapping(uint32 number => Identity) private identities;
    mapping(bytes32 keyHash => uint32 number) private identityByKeyHash;
    mapping(uint64 setId => uint32[] identities) private sets;
    mapping(address validator => MemberRecord) private memberRecords;
    mapping(bytes key => bool) private keyInUse;

    event PossessionVerified(address indexed validator, bytes32 indexed keyHash);
    event ValidatorAdded(address indexed validator, uint64 indexed setId, uint256 reserveWei);
    event ValidatorRemoved(
        address indexed validator, uint64 indexed setId, address indexed executor, uint256 reimbursementWei
    );
    event ValidatorSetCommitted(uint64 indexed setId, bytes32 indexed commitment);

    error InvalidPossessionProof();
    error StaleSetId(uint64 current, uint64 submitted);
    error InvalidTransition();
    error InsufficientQuorum();
    error InsufficientReserve(uint256 requiredWei, uint256 givenWei);

    constructor(uint64 hubChainId, uint32 domain, BLSVerifier bls, uint256 minimumReserve, uint256 maxReimbursement) {
        originChainId = hubChainId;
        destinationDomain = domain;
        verifier = bls;
        verifierKeyFormat = bls.keyFormat();
        minimumDeactivationReserveWei = minimumReserve;
        maxExecutorReimbursementWei = maxReimbursement;
    }

    /// Adds one genesis validator per transaction, since a large committee would exceed the gas limit of one.
    function addGenesisValidator(address validator, bytes calldata key, bytes calldata keyEIP2537, bytes calldata proof)
        external
        payable
        onlyOwner
    {
        require(setId == 0, InvalidTransition());
        provePossession(validator, key, keyEIP2537, proof);
        addMember(identityByKeyHash[computeKeyHash(validator, key, keyEIP2537)]);
    }

    function activateFirstSet() external onlyOwner {
        require(setId == 0 && sets[1].length > 0, InvalidTransition());
        commitNextSet();
    }

    function provePossession(
        address validator,
        bytes calldata blsKey,
        bytes calldata blsKeyEIP2537,
        bytes calldata possessionProof
    ) public {
        bool samePoint = blsKey.length == 48 && keccak256(Points.compressG1(blsKeyEIP2537)) == keccak256(blsKey);
        require(validator != address(0) && samePoint, InvalidPossessionProof());
        bytes memory payload = abi.encodePacked(
            "XGR_INTERCHAIN_BOOTSTRAP_V1",
            originChainId,
            destinationDomain,
            encodeIdentity(validator, blsKey, blsKeyEIP2537)
        );
        bytes[] memory keys = new bytes[](1);
        keys[0] = verifierKeyFormat == COMPRESSED ? blsKey : blsKeyEIP2537;
        require(verifier.verify(payload, keys, hex"01", possessionProof), InvalidPossessionProof());

        bytes32 hash = computeKeyHash(validator, blsKey, blsKeyEIP2537);
        if (identityByKeyHash[hash] != 0) return;
        identityByKeyHash[hash] = ++identityCount;
        identities[identityCount] = Identity(validator, blsKey, blsKeyEIP2537);
        emit PossessionVerified(validator, hash);
    }

    function applyMembership(Transition calldata change, bytes calldata signerBitmap, bytes calldata aggregateSignature)
        external
        payable
    {
        uint256 gasAtStart = gasleft();
        require(change.expectedSetId == setId, StaleSetId(setId, change.expectedSetId));
        require(block.timestamp <= change.validUntil, InvalidTransition());
        require(change.validUntil <= block.timestamp + MAX_VALIDITY, InvalidTransition());
        require(change.action == ADD || change.action == REMOVE, InvalidTransition());
        uint32 identity =
            identityByKeyHash[computeKeyHash(change.validator, change.blsPublicKey, change.blsPublicKeyEIP2537)];
        require(identity != 0, InvalidTransition());

        bytes memory payload = abi.encodePacked(
            "XGR_INTERCHAIN_V2",
            originChainId,
            destinationDomain,
            setId,
            change.validUntil,
            change.action,
            encodeIdentity(change.validator, change.blsPublicKey, change.blsPublicKeyEIP2537)
        );
        require(verifyQuorum(setId, payload, signerBitmap, aggregateSignature), InsufficientQuorum());

        sets[setId + 1] = sets[setId];
        if (change.action == ADD) {
            addMember(identity);
            commitNextSet();
        } else {
            uint256 reserve = removeMember(identity);
            commitNextSet();
            refund(change.validator, reserve, gasAtStart - gasleft());
        }
    }

    /// Pays out the caller's reimbursements and returned reserves.
    function claim() external {
        uint256 amount = claimable[msg.sender];
        delete claimable[msg.sender];
        Coin.pay(msg.sender, amount);
    }

    /// Works for past sets too. Whoever needs the current one must check that.
    function verifyQuorum(uint64 set, bytes memory payload, bytes calldata signerBitmap, bytes calldata signature)
        public
        view
        returns (bool)
    {
        uint256 size = sets[set].length;
        if (set == 0 || set > setId || Bitmap.count(signerBitmap, size) < computeThreshold(size)) return false;
        return verifier.verify(payload, listKeys(set, verifierKeyFormat == COMPRESSED), signerBitmap, signature);
    }

    function quorumThreshold() external view returns (uint256) {
        return computeThreshold(sets[setId].length);
    }

    function possessionVerified(bytes32 hash) external view returns (bool) {
        return identityByKeyHash[hash] != 0;
    }

    function getValidatorSet()
        external
        view
        returns (address[] memory validators, bytes[] memory blsPublicKeys, uint64 currentSetId)
    {
        return (membersOf(setId), listKeys(setId, true), setId);
    }

    function getValidatorSetEIP2537()
        external
        view
        returns (address[] memory validators, bytes[] memory blsPublicKeys, uint64 currentSetId)
    {
        return (membersOf(setId), listKeys(setId, false), setId);
    }

    function getValidator(address validator)
        external
        view
        returns (bool active, bytes memory blsPublicKey, uint256 reserveWei)
    {
        MemberRecord memory record = memberRecords[validator];
        return (record.identity != 0, identities[record.identity].key, record.reserveWei);
    }

    function getValidatorStatus(address validator) external view returns (bool active, uint64 currentSetId) {
        return (memberRecords[validator].identity != 0, setId);
    }

    function membersOf(uint64 set) public view returns (address[] memory members) {
        members = new address[](sets[set].length);
        for (uint256 i; i < members.length; i++) {
            members[i] = identities[sets[set][i]].validator;
        }
    }

    function addMember(uint32 number) private {
        Identity storage joiner = identities[number];
        require(memberRecords[joiner.validator].identity == 0 && !keyInUse[joiner.key], InvalidTransition());
        uint256 minimum = minimumDeactivationReserveWei;
        require(msg.value >= minimum, InsufficientReserve(minimum, msg.value));
        memberRecords[joiner.validator] = MemberRecord(number, uint224(msg.value));
        keyInUse[joiner.key] = true;
        sets[setId + 1].push(number);
        emit ValidatorAdded(joiner.validator, setId + 1, msg.value);
    }

    function removeMember(uint32 number) private returns (uint256 reserve) {
        Identity storage removed = identities[number];
        uint32[] storage set = sets[setId + 1];
        require(
            msg.value == 0 && memberRecords[removed.validator].identity == number && set.length > 1, InvalidTransition()
        );
        uint256 index;
        while (set[index] != number) index++;
        set[index] = set[set.length - 1];
        set.pop();
        reserve = memberRecords[removed.validator].reserveWei;
        delete memberRecords[removed.validator];
        delete keyInUse[removed.key];
    }

    /// The leaving member's reserve reimburses the sender of its removal, so that any account can submit one.
    function refund(address removed, uint256 reserve, uint256 gasUsed) private {
        uint256 reimbursement = (gasUsed + UNMETERED_GAS) * tx.gasprice;
        if (reimbursement > maxExecutorReimbursementWei) reimbursement = maxExecutorReimbursementWei;
        if (reimbursement > reserve) reimbursement = reserve;
        claimable[msg.sender] += reimbursement;
        claimable[removed] += reserve - reimbursement;
        emit ValidatorRemoved(removed, setId, msg.sender, reimbursement);
    }

    function commitNextSet() private {
        uint32[] storage set = sets[++setId];
        bytes32 commitment = keccak256(abi.encodePacked("XGR_INTERCHAIN_SET_V2", set.length));
        for (uint256 i; i < set.length; i++) {
            Identity storage member = identities[set[i]];
            commitment = keccak256(abi.encodePacked(commitment, member.validator, keccak256(member.key)));
        }
        validatorSetCommitment[setId] = commitment;
        emit ValidatorSetCommitted(setId, commitment);
    }

    function listKeys(uint64 set, bool compressed) private view returns (bytes[] memory keys) {
        keys = new bytes[](sets[set].length);
        for (uint256 i; i < keys.length; i++) {
            Identity storage member = identities[sets[set][i]];
            keys[i] = compressed ? member.key : member.keyEIP2537;
        }
    }

    function computeThreshold(uint256 size) private pure returns (uint256) {
        return (2 * size + 2) / 3;
    }

    function computeKeyHash(address validator, bytes calldata key, bytes calldata keyEIP2537)
        private
        pure
        returns (bytes32)
    {
        return keccak256(abi.encode(validator, key, keyEIP2537));
    }

    /// The suffix that the bootstrap and membership payloads share.
    function encodeIdentity(address validator, bytes calldata key, bytes calldata keyEIP2537)
        private
        pure
        returns (bytes memory)
    {
        return abi.encodePacked(validator, uint16(key.length), key, uint16(keyEIP2537.length), keyEIP2537);
    }
}
