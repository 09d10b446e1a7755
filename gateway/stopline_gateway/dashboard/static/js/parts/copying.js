// Buttons that copy a text, and briefly show that they did.

import { iconButton } from "./basics.js";

const SHOWN_FOR = 1500;

export function copier(redraw) {
  let copied = null;
  const show = (what) => {
    copied = what;
    redraw();
  };
  return (what, text) => {
    if (!navigator.clipboard) return null; // browsers offer none on plain HTTP, other than on localhost
    const copy = async () => {
      await navigator.clipboard.writeText(text);
      show(what);
      setTimeout(() => show(null), SHOWN_FOR);
    };
    return iconButton(copied === what ? "check" : "copy", `Copy the ${what}`, copy, "little");
  };
}
