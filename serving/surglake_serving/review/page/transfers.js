// Files on their way to the server. They are kept here, so that they go on when the view is left.
import { sendFile } from "./api.js";

/** Each is {id, name, model, progress, error, cancel, retry}, newest first. */
export const transfers = [];

/** "change" when a transfer begins, moves or ends; "arrived", with {transfer, analysis}, when one is taken. */
export const transferEvents = new EventTarget();

const tell = (type, detail) => transferEvents.dispatchEvent(new CustomEvent(type, { detail }));

let count = 0;

function drop(transfer) {
  if (transfers.includes(transfer)) transfers.splice(transfers.indexOf(transfer), 1);
  tell("change");
}

export function upload(file, model) {
  const sending = new AbortController();
  const transfer = { id: `upload-${++count}`, name: file.name, model, cancel, retry };
  // What the server takes for a name.
  const name = [...file.name.toWellFormed().replace(/\p{Cc}/gu, " ")].slice(-200).join("");

  function set(changes) {
    Object.assign(transfer, changes);
    tell("change");
  }

  function cancel() {
    sending.abort();
    drop(transfer);
  }

  async function retry() {
    set({ progress: 0, error: null });
    try {
      const onProgress = (progress) => set({ progress });
      const analysis = await sendFile("v1/analyses", { model, name }, file, onProgress, sending.signal);
      tell("arrived", { transfer, analysis });
      drop(transfer);
    } catch (error) {
      set({ error });
    }
  }

  transfers.unshift(transfer);
  retry();
  return transfer;
}

addEventListener("beforeunload", (event) => transfers.some(({ error }) => !error) && event.preventDefault());
