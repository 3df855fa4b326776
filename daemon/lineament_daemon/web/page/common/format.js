// Turns numbers, times and names into text.

export const naturalOrder = new Intl.Collator(undefined, { numeric: true }).compare;
export const whole = (count) => count.toLocaleString("en");
export const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
export const fixed = (value, digits = 1) => (value == null ? "–" : (+value.toFixed(digits) + 0).toFixed(digits));
export const percent = (share, digits = 0) => (share == null ? "–" : `${fixed(100 * share, digits)}%`);
export const withSpaces = (key) => key.replaceAll("_", " ");
export const withArticle = (name) => `${/^[aeiou]/i.test(name) ? "an" : "a"} ${name}`;
export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const timeOfDay = (seconds) => new Date(1000 * seconds).toLocaleTimeString();
export const dateAndTime = (seconds) => new Date(1000 * seconds).toLocaleString();

/** Return a duration in its two largest units. */
export function duration(seconds) {
  const [days, hours, minutes] = [seconds / 86400, (seconds / 3600) % 24, (seconds / 60) % 60].map(Math.floor);
  if (days) return `${days} d ${hours} h`;
  if (hours) return `${hours} h ${minutes} min`;
  return `${minutes ? `${minutes} min ` : ""}${Math.floor(seconds % 60)} s`;
}

/** Shorten a long name. Its start stays, and so does the text from `keptFrom` on, which by default is its end. */
export function shortened(name, maxLength, keptFrom = name.length) {
  if (name.length <= maxLength) return name;
  const startLength = Math.floor(maxLength / 3);
  const restLength = maxLength - startLength;
  const from = Math.max(Math.min(keptFrom, name.length - restLength), startLength);
  const rest = name.slice(from, from + restLength) + (from + restLength < name.length ? "…" : "");
  return name.slice(0, startLength) + (from > startLength ? "…" : "") + rest;
}
