// The message box. What is typed survives a reload, a change of conversation and a refused send.

import { reporting } from "./dialogs.js";
import { $ } from "./dom.js";

const draftKey = (id) => `hotplug.draft.${id}`;

export function attachComposer(chat, onSent) {
  const box = $("text");
  const key = draftKey(chat.id);
  const unsent = [];
  const keep = (text) => {
    if (text) sessionStorage.setItem(key, text);
    else sessionStorage.removeItem(key);
    if (box.dataset.conversation === chat.id) box.value = text;
  };
  box.dataset.conversation = chat.id;
  box.value = sessionStorage.getItem(key) ?? "";
  box.oninput = () => sessionStorage.setItem(key, box.value);
  box.onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    box.form.requestSubmit();
  };
  box.form.onsubmit = reporting(async (event) => {
    event.preventDefault();
    const text = box.value;
    if (!text.trim()) return;
    keep("");
    if (unsent.push(text) > 1) return;
    // One at a time, and none after a refusal, so that they keep the order in which they were typed.
    try {
      for (; unsent.length; unsent.shift()) {
        await chat.send(unsent[0]);
        onSent();
      }
    } catch (error) {
      keep([...unsent.splice(0), sessionStorage.getItem(key)].filter(Boolean).join("\n"));
      throw error;
    }
  });
}
