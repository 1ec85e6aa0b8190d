// Drives a bridge with the official TypeScript SDK, and prints what it saw as JSON.
// Usage: node sdk_client.mjs SDK_DIRECTORY URL [SESSION]. With a session, it loads that one.
import { createRequire } from "node:module";

const [directory, url, earlier] = process.argv.slice(2);
const require = createRequire(`${directory}/`);
const { client, methods } = require("@agentclientprotocol/sdk");
const { createWebSocketStream } = require("@agentclientprotocol/sdk/experimental/ws-client");

const stream = createWebSocketStream(url, {
  WebSocket: require("ws").WebSocket,
  headers: { Authorization: `Bearer ${process.env.BRIDGE_AUTH_TOKEN}` },
});
const seen = { asked: [], stops: [], user_message_chunk: "", agent_message_chunk: "" };
let onRunning = () => {};

await client({ name: "test" })
  .onRequest(methods.client.session.requestPermission, ({ params }) => {
    seen.asked.push(params.toolCall.title);
    const { optionId } = params.options.find((option) => option.kind === "allow_once");
    return { outcome: { outcome: "selected", optionId } };
  })
  .onNotification(methods.client.session.update, ({ params: { update } }) => {
    if (update.sessionUpdate in seen) seen[update.sessionUpdate] += update.content.text;
    if (update.status === "in_progress") onRunning();
  })
  .connectWith(stream, async (agent) => {
    const { session } = methods.agent;
    const place = { cwd: process.cwd(), mcpServers: [] };
    const prompt = async (text) => {
      const params = { sessionId: seen.sessionId, prompt: [{ type: "text", text }] };
      seen.stops.push((await agent.request(session.prompt, params)).stopReason);
    };
    await agent.request(methods.agent.initialize, { protocolVersion: 1, clientCapabilities: {} });
    if (earlier) {
      seen.sessionId = earlier;
      await agent.request(session.load, { sessionId: earlier, ...place });
      return prompt("recall");
    }
    seen.sessionId = (await agent.request(session.new, place)).sessionId;
    await prompt("run: touch made");
    onRunning = () => agent.notify(session.cancel, { sessionId: seen.sessionId });
    await prompt("run: sleep 600");
  });

console.log(JSON.stringify(seen));
