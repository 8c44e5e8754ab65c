// JSON-RPC on a WebSocket that connects again by itself.

const RETRY_MS = 1000;

/** @typedef {"open" | "lost" | "refused"} State */

export class Rpc {
  /** @type {WebSocket | undefined} */
  #socket;
  /** @type {Map<number, {resolve: (result: any) => void, reject: (error: Error) => void}>} */
  #waiting = new Map();
  #lastId = 0;
  #url;
  #onState;
  #onEvent;

  /**
   * @param {string} token
   * @param {(state: State) => void} onState
   * @param {(subscription: string, event: any) => void} onEvent
   */
  constructor(token, onState, onEvent) {
    this.#url = new URL(`rpc?token=${encodeURIComponent(token)}`, location.href).href;
    this.#onState = onState;
    this.#onEvent = onEvent;
    this.#connect();
  }

  get isOpen() {
    return this.#socket?.readyState === WebSocket.OPEN;
  }

  /** @param {string} method @param {object} params @returns {Promise<any>} */
  call(method, params = {}) {
    return new Promise((resolve, reject) => {
      if (!this.isOpen) return reject(new Error("the host is not connected, so nothing was sent"));
      this.#waiting.set(++this.#lastId, { resolve, reject });
      this.#socket?.send(JSON.stringify({ jsonrpc: "2.0", id: this.#lastId, method, params }));
    });
  }

  #connect() {
    const socket = (this.#socket = new WebSocket(this.#url.replace(/^http/, "ws")));
    socket.onopen = () => this.#onState("open");
    socket.onclose = () => this.#closed();
    socket.onmessage = ({ data }) => {
      const { id, result, error, method, params } = JSON.parse(data);
      // The host ended a subscription, or could not read a request. Starting over mends both.
      if (params?.error || id === null) return socket.close();
      if (method) return this.#onEvent(method, params.result);
      if (error) this.#waiting.get(id)?.reject(new Error(error.message));
      else this.#waiting.get(id)?.resolve(result);
      this.#waiting.delete(id);
    };
  }

  async #closed() {
    for (const { reject } of this.#waiting.values()) reject(new Error("the connection ended before the host answered"));
    this.#waiting.clear();
    // A WebSocket does not say why it failed, and a plain request does.
    const answer = await fetch(this.#url, { signal: AbortSignal.timeout(RETRY_MS) }).catch(() => undefined);
    if (answer?.status === 401) return this.#onState("refused");
    this.#onState("lost");
    setTimeout(() => this.#connect(), RETRY_MS);
  }
}
