// The page's place is in the URL's fragment: #/tables/web.clicks/schema.
import { useState } from "preact/hooks";
import { useEvent } from "./hooks";

export const link = (...segments: string[]) => `#/${segments.map(encodeURIComponent).join("/")}`;

export function go(...segments: string[]) {
  location.hash = link(...segments);
}

function read() {
  try {
    return location.hash.slice(2).split("/").map(decodeURIComponent);
  } catch {
    return [location.hash];
  }
}

export function useRoute() {
  const [segments, setSegments] = useState(read);
  useEvent(window, "hashchange", () => setSegments(read()));
  return segments;
}
