// Verifies an attestation with only @noble/curves, and prints for each signature form whether it verifies.
// Arguments: the attestation as a validator serves it, then the set's compressed keys in order.
import { bls12_381 } from '@noble/curves/bls12-381.js';

const bls = bls12_381.longSignatures;
const decodeHex = hex => Uint8Array.fromHex(hex.slice(2));
const [attestationJSON, ...keys] = process.argv.slice(2);
const attestation = JSON.parse(attestationJSON);

const bitmap = BigInt(attestation.signerBitmap);
const signers = keys.filter((_, index) => (bitmap >> BigInt(index)) & 1n);
const key = bls.aggregatePublicKeys(signers.map(decodeHex));
const digest = bls.hash(decodeHex(attestation.payload), 'BLS_SIG_BLS12381G2_XMD:SHA-256_SSWU_RO_POP_');

// EIP-2537 writes x.c0, x.c1, y.c0 and y.c1, each in 64 bytes.
function decodeEIP2537(hex) {
  const [x0, x1, y0, y1] = hex.slice(2).match(/.{128}/g).map(word => BigInt('0x' + word));
  const point = bls12_381.G2.Point.fromAffine({ x: { c0: x0, c1: x1 }, y: { c0: y0, c1: y1 } });
  point.assertValidity();
  return point;
}

console.log(JSON.stringify({
  signers: signers.length,
  compressed: bls.verify(bls.Signature.fromBytes(decodeHex(attestation.aggregateSignatureCompressed)), digest, key),
  eip2537: bls.verify(decodeEIP2537(attestation.aggregateSignature), digest, key),
}));
