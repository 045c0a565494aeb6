// Compiles Multicall.yul to Multicall.bin. Run it through ./generate.
const fs = require("node:fs");
const solc = require("solc");

const output = JSON.parse(solc.compile(JSON.stringify({
  language: "Yul",
  sources: { "Multicall.yul": { content: fs.readFileSync("Multicall.yul", "utf8") } },
  settings: {
    // The code runs on every bridged chain, so it uses no PUSH0, MCOPY or TSTORE.
    evmVersion: "paris",
    // The code runs once per read, so it is optimized for gas and not for size.
    optimizer: { enabled: true, runs: 10000 },
    outputSelection: { "*": { "*": ["evm.bytecode.object"] } },
  },
})));

// Warnings fail the build too.
if (output.errors?.length) {
  for (const error of output.errors) console.error(error.formattedMessage);
  process.exit(1);
}

fs.writeFileSync("Multicall.bin", `${output.contracts["Multicall.yul"].Multicall.evm.bytecode.object}\n`);
