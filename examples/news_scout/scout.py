"""Searches the news for your interests, reads what looks promising, and reports the best of it."""

import argparse
import os
import sys
from typing import Annotated

import kitaru
from dotenv import load_dotenv
from kitaru import ImageSettings, checkpoint, flow, memory
from kitaru.config import classify_stack_deployment_type
from pydantic_ai.exceptions import UserError

from agent import OFFLINE, USAGE_LIMITS, build_agent, build_user_prompt

DEFAULT_INTERESTS = ["artificial intelligence", "open source", "space exploration"]
DEFAULT_MODEL = "anthropic:claude-sonnet-4-6"
DEFAULT_GROK_MODEL = "grok-4.3"
SECRET = "news-scout-keys"
REMOTE_STACKS = ("kubernetes", "vertex", "sagemaker", "azureml")
SCOUT_IMAGE = ImageSettings(requirements=["pydantic-ai-slim[anthropic,google,openai]>=2.85,<2.86"])


@checkpoint
def publish_report(report_text: str) -> Annotated[str, "final_report"]:
    """Give the agent's answer a name, so that nobody has to look for it among the calls."""
    print(report_text)
    return report_text


@flow(image=SCOUT_IMAGE)
def news_scout(interests: list[str], model: str = DEFAULT_MODEL, grok_model: str | None = None) -> str:
    """The models are arguments, so a retry or replay from another shell builds the same agent."""
    scout_agent = build_agent(model, grok_model)
    result = scout_agent.run_sync(build_user_prompt(interests), usage_limits=USAGE_LIMITS)
    return publish_report(report_text=result.output)


def _image_override_for_active_stack() -> ImageSettings | None:
    """A remote stack cannot see `.env`, so it takes the keys from a secret. Only the name is stored."""
    if classify_stack_deployment_type() in REMOTE_STACKS:
        return ImageSettings(secret_environment_from=[SECRET])
    return None


def _sweep(interests: list[str], model: str) -> None:
    if model == OFFLINE:
        print("Offline: the model is scripted and the articles are invented samples.")
        news_scout.run(interests=interests, model=model)
        return
    image = _image_override_for_active_stack()
    if image is None:
        _check_model(model)
    keys = kitaru.get_secret(SECRET).values if image else os.environ
    grok_model = _setting("KITARU_GROK_MODEL", DEFAULT_GROK_MODEL) if keys.get("XAI_API_KEY") else None
    news_scout.with_options(image=image).run(interests=interests, model=model, grok_model=grok_model)


def _check_model(model: str) -> None:
    """Stop before there is an execution if a key is missing or the model is unknown."""
    try:
        build_agent(model, None)
    except (UserError, ImportError, ValueError) as error:
        reason = " ".join(str(error).split()).partition(" or pass it via")[0].rstrip(".")
        sys.exit(f"Cannot use {model}: {reason}. Settings may go in .env; --offline needs none.")


def _setting(name: str, default: str) -> str:
    return os.environ.get(name, "").strip() or default


def _topics(text: str) -> list[str]:
    topics = [" ".join(topic.split()) for topic in text.split(",") if topic.strip()]
    if not topics:
        raise argparse.ArgumentTypeError('name at least one, as in "robotics,biotech"')
    return list(dict.fromkeys(topics))


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--interests", type=_topics, help="topics with commas between, in place of the profile"
    )
    parser.add_argument(
        "--seed-profile", action="store_true", help="save --interests or the defaults, and exit"
    )
    parser.add_argument("--offline", action="store_true", help="use a scripted model and sample articles")
    return parser.parse_args()


def main() -> int:
    arguments = _parse_arguments()
    try:
        load_dotenv(encoding="utf-8-sig")  # Windows editors may begin the file with a byte-order mark
    except UnicodeError:
        sys.exit("The .env file cannot be read. Save it as UTF-8.")

    memory.configure(scope="news_scout", scope_type="namespace")
    if arguments.seed_profile:
        interests = arguments.interests or DEFAULT_INTERESTS
        memory.set("interests", interests)
        print(f"Saved the profile: {', '.join(interests)}")
        return 0

    interests = arguments.interests or memory.get("interests") or DEFAULT_INTERESTS
    if isinstance(interests, str):  # as typed at `kitaru memory set`
        interests = _topics(interests)
    _sweep(interests, OFFLINE if arguments.offline else _setting("KITARU_SCOUT_MODEL", DEFAULT_MODEL))
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except kitaru.KitaruError as error:
        sys.exit(str(error))  # it names the cause, and the command that goes on
