// Deploys Hyperlane's Mailbox as Hyperlane does: behind a proxy, with a Merkle tree hook and a protocol fee.
// Arguments: the chain's URL, the owner's key, and the fee in wei. It prints the addresses as JSON.
import { ContractFactory, JsonRpcProvider, Wallet } from 'ethers';

const [url, key, fee] = process.argv.slice(2);
// Without cacheTimeout, consecutive transactions would get the same cached nonce.
const provider = new JsonRpcProvider(url, undefined, { staticNetwork: true, cacheTimeout: -1, pollingInterval: 25 });
const owner = new Wallet(key, provider);

// The package's index loads hundreds of contracts, so each factory is imported from its own file. The factories are
// generated for ethers 5, so only their ABI and bytecode are used.
async function deployContract(directory, name, ...args) {
  const factories = './node_modules/@hyperlane-xyz/core/dist/typechain/factories';
  const module = await import(`${factories}/${directory}/${name}__factory.js`);
  const { abi, bytecode } = module[`${name}__factory`];
  const contract = await new ContractFactory(abi, bytecode, owner).deploy(...args);
  return contract.waitForDeployment();
}

const implementation = await deployContract('contracts', 'Mailbox', (await provider.getNetwork()).chainId);
const proxyAdmin = Wallet.createRandom().address;
const proxy = await deployContract('@openzeppelin/contracts/proxy/transparent/TransparentUpgradeableProxy.sol',
  'TransparentUpgradeableProxy', implementation.target, proxyAdmin, '0x');
const mailbox = implementation.attach(proxy.target);
const treeHook = await deployContract('contracts/hooks', 'MerkleTreeHook', mailbox.target);
const feeHook = await deployContract('contracts/hooks', 'ProtocolFee', fee, fee, owner.address, owner.address);
// The initial ISM can be any contract, because the bridge deployment replaces it.
await (await mailbox.initialize(owner.address, treeHook.target, treeHook.target, feeHook.target)).wait();

console.log(JSON.stringify({ mailbox: mailbox.target, feeHook: feeHook.target }));
provider.destroy();
