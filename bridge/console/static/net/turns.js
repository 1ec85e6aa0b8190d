// Sending a turn so that trying again never runs it twice.

const randomKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/** Returns a function that sends a turn. The same params keep their key until they get through. */
export function turnSender(bridge, method) {
  let unconfirmed = null;
  return async (params) => {
    const text = JSON.stringify(params);
    if (unconfirmed?.text !== text) unconfirmed = { text, key: randomKey() };
    const turn = await bridge.call(method, {
      ...params,
      wait: false,
      idempotencyKey: unconfirmed.key,
    });
    unconfirmed = null;
    return turn;
  };
}
