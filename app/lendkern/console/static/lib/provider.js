// Sign-in through the lender's OpenID Connect provider: the redirect, and the return from it.

import { ApiError, post, signIn, signOut } from "./api.js";

const UNDER_WAY = "lendkern.sign-in";
const here = () => location.origin + location.pathname;

export const hasProvider = () =>
  fetch("console/setup.json")
    .then((response) => response.json())
    .then(({ provider }) => provider)
    .catch(() => false);

export async function leaveForProvider() {
  const { url, ...kept } = await post("sign-in/begin", { redirect_uri: here() });
  sessionStorage.setItem(UNDER_WAY, JSON.stringify({ ...kept, address: location.hash }));
  location.assign(url);
}

/** Finishes a sign-in if the provider has just sent the browser back. Resolves to whether it had. */
export async function returnFromProvider() {
  const answer = new URLSearchParams(location.search);
  if (!answer.has("code") && !answer.has("error")) return false;
  const { state, nonce, verifier, address } = JSON.parse(sessionStorage.getItem(UNDER_WAY)) ?? {};
  sessionStorage.removeItem(UNDER_WAY);
  history.replaceState(null, "", here() + (address ?? ""));
  const refused = (detail) => new ApiError({ status: 401, detail });
  try {
    // Some providers leave the state out of a refusal, whose text is therefore not shown.
    if (answer.has("error")) throw refused("The provider did not sign you in.");
    if (answer.get("state") !== state) throw refused("This sign-in was not started in this tab.");
    const request = { redirect_uri: here(), code: answer.get("code"), nonce, verifier };
    await signIn((await post("sign-in/finish", request)).token);
  } catch (error) {
    signOut(error);
  }
  return true;
}
