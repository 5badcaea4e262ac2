// What has been typed into a view. It is kept until the tab closes, so leaving loses nothing.

const item = (place) => `slopewise-draft ${place}`;

const stored = (place) => JSON.parse(sessionStorage.getItem(item(place)));

/** The draft of a place, such as a view's address. A new one starts as that of `earlierPlace`. */
export function draftOf(place, earlierPlace) {
  const sent = place === location.hash ? history.state?.sent : undefined;
  let parts = stored(place) ?? sent ?? stored(earlierPlace) ?? {};
  return {
    get: (part) => parts[part],
    set(part, value) {
      parts = { ...parts, [part]: value };
      store(place, parts);
    },
    /** Leaves a copy for another view to start from. Returns whether anything had been typed. */
    copyTo(otherPlace) {
      store(otherPlace, parts);
      return Object.keys(parts).length > 0;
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
