"""Saying plainly why the Hugging Face Hub did not give something."""


def explain_hub_failure(error: BaseException, thing: str) -> str | None:
    """None if the Hub is not the cause."""
    from huggingface_hub import errors as hub

    causes = [error]
    while (cause := causes[-1].__cause__ or causes[-1].__context__) and cause not in causes:
        causes.append(cause)

    def caused_by(*kinds: type[BaseException]) -> bool:
        return any(isinstance(cause, kinds) for cause in causes)

    statuses = {c.response.status_code for c in causes if isinstance(c, hub.HfHubHTTPError)}
    if caused_by(hub.GatedRepoError):
        return f"the {thing} is gated. Accept its terms on the Hub, then run `hf auth login`."
    if caused_by(hub.RevisionNotFoundError):
        return f"the {thing} has no such revision on the Hub."
    if caused_by(hub.RepositoryNotFoundError, hub.HFValidationError) or statuses & {401, 403, 404}:
        return (
            f"there is no such folder, and the Hub offers no such {thing}. "
            "Check the name, or run `hf auth login` if it is private."
        )
    offline = (hub.LocalEntryNotFoundError, hub.OfflineModeIsEnabled, ConnectionError, TimeoutError)
    if caused_by(*offline) or statuses:
        return f"the Hub cannot be reached and the {thing} is not cached. Check the network."
    return None
