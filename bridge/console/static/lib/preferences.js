// What this browser remembers. Bridges under different paths of one host keep theirs apart.

export function stored(name, area = localStorage) {
  const key = `acp-bridge:${location.pathname}:${name}`;
  return {
    key,
    get: () => JSON.parse(area.getItem(key)),
    set: (value) => (value ? area.setItem(key, JSON.stringify(value)) : area.removeItem(key)),
  };
}

export const theme = stored("theme");
export const wantsNotifications = stored("notifications");

export function applyTheme() {
  document.documentElement.style.colorScheme = theme.get() ?? "";
}
