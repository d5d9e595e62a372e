// An nREPL client from npm: describe, clone, evaluate each argument, and close. It prints the answers as JSON.

import { promisify } from "node:util";

const [modules, path, ...forms] = process.argv.slice(2);
const { connect } = await import(`${modules}/nrepl-client/src/nrepl-client.js`);
const connection = connect({ path });
const call = (name, ...parameters) => promisify(connection[name])(...parameters);

const [{ ops }] = await call("describe", undefined, false);
const [{ "new-session": session }] = await call("clone", undefined);
const answers = [];
for (const code of forms) answers.push(await call("eval", code, "user", session, undefined, undefined));
const [{ status }] = await call("close", session);
console.log(JSON.stringify({ ops: Object.keys(ops).sort(), answers, status }));
connection.end();
