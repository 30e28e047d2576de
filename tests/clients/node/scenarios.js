// Programs written as any amqplib user would. Usage: node scenarios.js PORT[,PORT...] SCENARIO
"use strict";

const assert = require("node:assert/strict");
const { randomBytes, randomUUID } = require("node:crypto");
const { once } = require("node:events");
const { setTimeout } = require("node:timers/promises");
const amqp = require("amqplib");

const PERSISTENT = { persistent: true };
const numbered = (count) => Array.from({ length: count }, (_, number) => String(number));
const texts = (messages) => messages.map((message) => message.content.toString());

async function declareQueue(channel) {
  return (await channel.assertQueue(`node-${randomUUID()}`, { durable: true })).queue;
}

// Acks and returns the next `count` messages, after which the queue must be empty.
async function receive(channel, queue, count) {
  const messages = [];
  await channel.prefetch(50);
  await new Promise((resolve, reject) => {
    const keep = (message) => {
      channel.ack(message);
      if (messages.push(message) === count) resolve();
    };
    channel.consume(queue, keep).catch(reject);
  });
  assert.equal((await channel.checkQueue(queue)).messageCount, 0);
  return messages;
}

function sendConfirmed(channel, queue, content) {
  return new Promise((resolve, reject) => {
    const settle = (error) => (error ? reject(error) : resolve());
    channel.sendToQueue(queue, Buffer.from(content), PERSISTENT, settle);
  });
}

const scenarios = {
  async "confirm-each"({ channel, queue }) {
    for (const text of numbered(100)) await sendConfirmed(channel, queue, text);
    assert.deepEqual(texts(await receive(channel, queue, 100)), numbered(100));
  },

  async "confirm-batches"({ channel, queue }) {
    for (const text of numbered(2000)) {
      channel.sendToQueue(queue, Buffer.from(text), PERSISTENT);
      if (text.endsWith("99")) await channel.waitForConfirms();
    }
    assert.deepEqual(texts(await receive(channel, queue, 2000)), numbered(2000));
  },

  async "confirm-asynchronously"({ channel, queue }) {
    await Promise.all(numbered(5000).map((text) => sendConfirmed(channel, queue, text)));
    assert.deepEqual(texts(await receive(channel, queue, 5000)), numbered(5000));
  },

  async "manual-acks"({ connection, channel, queue }) {
    for (const text of numbered(4)) await sendConfirmed(channel, queue, text);
    const worker = await connection.createChannel();
    const held = [];
    while (held.length < 4) held.push(await worker.get(queue));
    worker.ack(held[0]);
    worker.reject(held[1], false);
    worker.nack(held[2]);
    await worker.close();
    const again = await receive(channel, queue, 2);
    assert.deepEqual(texts(again), ["2", "3"]);
    assert.ok(again.every((message) => message.fields.redelivered));
  },

  async returns({ channel, queue }) {
    await channel.bindQueue(queue, "amq.topic", `${queue}.*`);
    const returned = [];
    channel.on("return", (message) => returned.push(message));
    for (const key of [`${queue}.a`, `${queue}.a.b`]) {
      channel.publish("amq.topic", key, Buffer.from(key), { mandatory: true });
    }
    await channel.waitForConfirms();
    assert.deepEqual(texts(returned), [`${queue}.a.b`]);
    assert.equal(returned[0].fields.replyText, "NO_ROUTE");
    assert.deepEqual(texts(await receive(channel, queue, 1)), [`${queue}.a`]);
  },

  async "direct-reply"({ connection, channel, queue }) {
    const answer = ({ content, properties: { replyTo, correlationId } }) =>
      channel.sendToQueue(replyTo, Buffer.from(`re ${content}`), { correlationId });
    await channel.consume(queue, answer, { noAck: true });
    const client = await connection.createChannel();
    const replyTo = "amq.rabbitmq.reply-to";
    await client.consume(replyTo, (reply) => client.emit("reply", reply), { noAck: true });
    for (const correlationId of numbered(20)) {
      client.sendToQueue(queue, Buffer.from(correlationId), { replyTo, correlationId });
      const [reply] = await once(client, "reply");
      assert.equal(reply.properties.correlationId, correlationId);
      assert.equal(reply.content.toString(), `re ${correlationId}`);
    }
  },

  async "large-bodies"({ channel, queue }) {
    const contents = [0, 200_000, 16 * 1024 * 1024].map((size) => randomBytes(size));
    await Promise.all(contents.map((content) => sendConfirmed(channel, queue, content)));
    const messages = await receive(channel, queue, contents.length);
    assert.ok(messages.every((message, at) => message.content.equals(contents[at])));
  },

  async headers({ channel, queue }) {
    const headers = { s: "é", n: [1, 300, 70_000, 2 ** 40, 0.5], b: Buffer.of(0), t: { v: null } };
    channel.sendToQueue(queue, Buffer.of(), { headers });
    assert.deepEqual((await receive(channel, queue, 1))[0].properties.headers, headers);
  },

  async "channel-error"({ connection, channel, queue }) {
    const doomed = await connection.createChannel();
    const failure = once(doomed, "error");
    await assert.rejects(doomed.checkQueue(`${queue}-absent`), /NOT_FOUND - no queue/);
    const [{ code, classId, methodId }] = await failure;
    assert.deepEqual([code, classId, methodId], [404, 50, 10]);
    await sendConfirmed(channel, queue, "the connection lives");
  },
};

// The caller ends the leader when this prints "ready". amqplib leaves reconnecting to its user.
async function failOver(ports) {
  const queue = `node-${randomUUID()}`;
  const unconfirmed = numbered(200);
  const received = new Set();

  async function work(connection) {
    const channel = await connection.createConfirmChannel();
    await channel.assertQueue(queue, { durable: true });
    for (; unconfirmed.length > 0; unconfirmed.shift()) {
      await sendConfirmed(channel, queue, unconfirmed[0]);
      if (unconfirmed[0] === "100") {
        unconfirmed.shift();
        console.log("ready");
        await once(connection, "close");
      }
    }
    for (let message; (message = await channel.get(queue)); ) received.add(...texts([message]));
    await connection.close();
  }

  for (let attempt = 0; ; attempt++) {
    try {
      const connection = await amqp.connect(`amqp://127.0.0.1:${ports[attempt % ports.length]}`);
      await work(connection.on("error", () => {}));
      break;
    } catch (error) {
      if (attempt === 300) throw error;
      await setTimeout(100);
    }
  }
  assert.deepEqual([...received], numbered(200));
}

async function runScenario(port, name) {
  const connection = await amqp.connect(`amqp://127.0.0.1:${port}`, { noDelay: true });
  const channel = await connection.createConfirmChannel();
  await scenarios[name]({ connection, channel, queue: await declareQueue(channel) });
  await connection.close();
}

async function main(ports, name) {
  await (name === "fail-over" ? failOver(ports.split(",")) : runScenario(ports, name));
  console.log("passed");
}

main(...process.argv.slice(2));
