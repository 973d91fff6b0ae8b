// Parses the document, and the schemas that it refers to, with AsyncAPI's own parser.
const { Parser, fromFile } = require("@asyncapi/parser");

const WARNING = 1;
fromFile(new Parser(), process.argv[2]).parse().then(({ document, diagnostics }) => {
  const faults = diagnostics.filter((found) => found.severity <= WARNING);
  for (const fault of faults) console.error(`${fault.path.join(".")}: ${fault.message}`);
  if (!document || faults.length) process.exit(1);
  console.log(`${document.channels().length} channels are valid`);
});
