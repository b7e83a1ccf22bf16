// The sign-in page, for an API key or the lender's OpenID Connect provider.

import { session, signIn } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { field, form, input } from "../lib/forms.js";
import { card } from "../lib/layout.js";
import { leaveForProvider } from "../lib/provider.js";
import { failure } from "../lib/states.js";

export const brand = () =>
  h("p.brand", {}, h("img", { src: "console/icon.svg", alt: "" }), "lendkern");

export function signInView(hasProvider) {
  const key = input({ type: "password", required: true, autocomplete: "current-password" });
  const farewell = session.farewell && failure(session.farewell);
  function action() {
    farewell?.remove();
    return signIn(key.value.trim());
  }
  return h(
    "main.signin.stack",
    {},
    brand(),
    card(
      {},
      h("h1", {}, "Sign in"),
      hasProvider && form({ submit: "Sign in with your organisation", action: leaveForProvider }),
      form(
        { submit: "Sign in", action },
        field("API key", key, "The service shows an admin key on its first start."),
        farewell,
      ),
    ),
    h("p.muted", {}, "The key stays in this tab until you sign out or close it."),
  );
}
