// Showing the characters that could hide, reorder or disguise part of a command.

import { h } from "./dom.js";

// Controls, format and bidi marks, odd spaces, and whatever else a font draws as nothing.
const UNSEEN = /((?![ \t\n])[\p{Cc}\p{Cf}\p{Cs}\p{Z}\p{Default_Ignorable_Code_Point}\u2800])/gu;
// Past this many in one text, they are spelled out with no element of their own.
const MOST_MARKED = 500;

const codeOf = (character) =>
  `U+${character.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}`;

export const spelledOut = (text) => text.replace(UNSEEN, (character) => `⟨${codeOf(character)}⟩`);

/** Children for an element, with each such character as a marked code point. */
export function visible(text) {
  const parts = text.split(UNSEEN);
  if (parts.length > MOST_MARKED * 2) return [spelledOut(text)];
  return parts.map((part, index) => (index % 2 ? h("mark.unseen", codeOf(part)) : part));
}
