import { createContext } from "preact";
import { useContext } from "preact/hooks";
import type { Me, NodeFacts } from "../lib/types";

export const Session = createContext<(Me & NodeFacts) | null>(null);

/** Who is signed in, and where the node is. */
export const useSession = () => useContext(Session) as Me & NodeFacts;

/** The HTTP port, as this browser reaches it. */
export const serverUrl = () => new URL(".", location.href).href.replace(/\/$/, "");
