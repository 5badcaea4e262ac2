// What has been typed into a view. It is kept until the tab closes, so leaving loses nothing.

const item = (place) => `slopewise-draft ${place}`;

/** The draft of a place, which is the view's address unless one is given. */
export function draftOf(place = location.hash) {
  let parts = JSON.parse(sessionStorage.getItem(item(place))) ?? history.state?.sent ?? {};
  return {
    get: (part) => parts[part],
    set(part, value) {
      parts = { ...parts, [part]: value };
      store(place, parts);
    },
    /** The work goes on at another address, with the part `kept`. */
    moveTo(hash, kept) {
      sessionStorage.removeItem(item(place));
      store(hash, { [kept]: parts[kept] });
    },
    /** Once sent, a part comes back only with Back, which leads to `hash`. A new visit is fresh. */
    markSent(hash, kept) {
      sessionStorage.removeItem(item(place));
      history.replaceState({ sent: { [kept]: parts[kept] } }, "", hash);
    },
  };
}

function store(place, parts) {
  try {
    sessionStorage.setItem(item(place), JSON.stringify(parts));
  } catch {
    // A full store must not stop the form itself from working.
  }
}
