// Compiles every Solidity file here, and writes each deployable contract to build/. Run it through ./generate.
const fs = require("node:fs");
const solc = require("solc");

const files = fs.readdirSync(".").filter((file) => file.endsWith(".sol")).sort();
const output = JSON.parse(solc.compile(JSON.stringify({
  language: "Solidity",
  sources: Object.fromEntries(files.map((file) => [file, { content: fs.readFileSync(file, "utf8") }])),
  settings: {
    evmVersion: "shanghai",
    viaIR: true,
    optimizer: { enabled: true, runs: 200 },
    // Without the metadata hash, a changed comment changes no bytecode.
    metadata: { appendCBOR: false },
    outputSelection: { "*": { "*": ["abi", "evm.bytecode.object"] } },
  },
})));

// Warnings fail the build too.
if (output.errors?.length) {
  for (const diagnostic of output.errors) console.error(diagnostic.formattedMessage);
  process.exit(1);
}

fs.rmSync("build", { recursive: true, force: true });
fs.mkdirSync("build");
for (const file of files) {
  const name = file.slice(0, -".sol".length);
  const { abi, evm } = output.contracts[file][name];
  if (!evm.bytecode.object || !abi.some((entry) => entry.type === "function")) continue;
  fs.writeFileSync(`build/${name}.abi`, `[\n${abi.map((entry) => JSON.stringify(entry)).join(",\n")}\n]\n`);
  fs.writeFileSync(`build/${name}.bin`, `${evm.bytecode.object}\n`);
}
