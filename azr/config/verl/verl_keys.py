"""verl's keys. `ARR` stands for `actor_rollout_ref`, and the first pattern that matches wins."""

from pathlib import Path
from typing import Any

from azr.config.verl.rules import (
    Caution,
    Outcome,
    RefusedError,
    Rule,
    Source,
    choice,
    if_set,
    ignored,
    listed,
    only,
    to,
    when,
)

_REFERENCE_VALIDATION_ROWS = 2079
_KL_ESTIMATORS = {
    "kl": "k1",
    "k1": "k1",
    "abs": "abs",
    "mse": "k2",
    "k2": "k2",
    "low_var_kl": "k3",
    "k3": "k3",
}
_SHAPING = {"structure_format": "structure", "final_format": "final", "retrieval": "retrieval"}
_BY_TOKENS = "micro-batches are packed by learner.micro_batch_tokens, and do not change the result"
_HOUSEKEEPING = "it is verl's own housekeeping"


def _selfplay(source: Source) -> bool:
    return source.is_selfplay


def _on_data(rule: Rule) -> Rule:
    return when(_selfplay, ignored("self-play builds its own prompts"), rule)


def _on_vllm(rule: Rule) -> Rule:
    def uses_vllm(source: Source) -> bool:
        return source.own.get("sampler", source.get("ARR.rollout.name", "vllm")) == "vllm"

    return when(uses_vllm, rule, "the sampler is not vLLM")


def _has_critic(source: Source) -> bool:
    return source.get("algorithm.adv_estimator", None if source.is_selfplay else "gae") == "gae"


def _with_critic(rule: Rule) -> Rule:
    return when(_has_critic, rule, "only gae has a critic")


def _with_kl_loss(rule: Rule) -> Rule:
    return when(lambda s: s.get("ARR.actor.use_kl_loss"), rule, "use_kl_loss is off")


def _kl_in_reward(source: Source) -> bool:
    """Return the KL coefficient in the reward, or a false value if there is none.

    Before verl had `use_kl_in_reward`, the KL was in the reward unless it was in the loss.
    """
    is_on = source.get("algorithm.use_kl_in_reward", not source.get("ARR.actor.use_kl_loss"))
    default_coef = 0.001 if source.has("*use_kl_in_reward") else 0.0
    return is_on and source.get("algorithm.kl_ctrl.kl_coef", default_coef)


def _with_kl_reward(rule: Rule) -> Rule:
    return when(_kl_in_reward, rule, "there is no KL in the reward")


def _has_reference(source: Source) -> bool:
    return bool(source.get("ARR.actor.use_kl_loss") or _kl_in_reward(source))


def _if_adaptive(rule: Rule) -> Rule:
    is_adaptive = when(
        lambda s: s.get("algorithm.kl_ctrl.type") == "adaptive", rule, "the weight is fixed"
    )
    return _with_kl_reward(is_adaptive)


def _resumes_from_hub(source: Source) -> bool:
    return bool(source.get("trainer.resume_from_hf.enable"))


def _model(path: str, source: Source) -> Outcome:
    if not (_resumes_from_hub(source) and source.get("*.actor_hf_repo_id")):
        return {"model.path": str(Path(path).expanduser()) if path.startswith("~") else path}
    if _has_reference(source) and not source.get("ARR.ref.ref_model_path"):
        return {"algorithm.kl.reference": path}
    return "the weights come from trainer.resume_from_hf"


def _revision(key: str) -> Rule:
    return when(
        _resumes_from_hub, to(key, by=lambda name: None if name == "main" else name), "it is off"
    )


def _validation(files: Any, source: Source) -> Outcome:
    names = {f"val_{n}" if n else "val": file for n, file in enumerate(listed(files))}
    if "eval.benchmarks" in source.own:
        return "eval.benchmarks is set"
    return {"eval.benchmarks": list(names)} | {f"eval.data.{name}": f for name, f in names.items()}


def _prompt_length(_: int, source: Source) -> Outcome:
    limits = (source.get("data.max_prompt_length"), source.get("azr.*.content_max_length"))
    return {"prompt.max_tokens": min(filter(None, limits))}


def _steps(source: Source) -> int | None:
    if steps := source.own.get("run.steps") or source.get("trainer.total_training_steps"):
        return int(steps)
    counts = [source.count_rows(file) for file in listed(source.get("data.train_files", []))]
    if not counts or None in counts:
        counts = [_REFERENCE_VALIDATION_ROWS] if source.is_selfplay else []
    batches = max(1, sum(filter(None, counts)) // source.batch)
    return source.get("trainer.total_epochs", 30) * batches if counts else None


def _epochs(_: int, source: Source) -> Outcome:
    if source.get("trainer.total_training_steps"):
        return "total_training_steps is set"
    steps = _steps(source)
    return {"run.steps": steps} if steps else Caution("the rows of train_files cannot be counted")


def _warmup_ratio(ratio: float, source: Source) -> Outcome:
    if source.get("ARR.actor.optim.lr_warmup_steps", -1) >= 0:
        return "lr_warmup_steps is set"
    return {"learner.schedule.warmup_steps": int(ratio * (_steps(source) or 0))}


def _estimator(name: str, source: Source) -> Outcome:
    if name == "grpo" and not source.get("algorithm.norm_adv_by_std_in_grpo", True):
        name = "dr_grpo"
    return {"algorithm.estimator": name}


def _samples(_: int, source: Source) -> Outcome:
    count = source.get("ARR.rollout.n", 1) * source.get("ARR.rollout.n_agent", 1)
    return {"selfplay.solver.samples" if source.is_selfplay else "dataset.samples": count}


def _run_dir(_: str, source: Source) -> Outcome:
    names = (source.get(f"trainer.{name}_name") for name in ("project", "experiment"))
    usual = "/".join(["checkpoints", *map(str, filter(None, names))])
    return {"run.dir": source.get("trainer.default_local_dir", usual)}


def _named(key: str) -> Rule:
    return if_set(lambda name, source: {key: str(name), **_run_dir(name, source)})  # type: ignore[dict-item]


def _loggers(names: Any, _: Source) -> Outcome:
    if others := set(listed(names)) - {"console", "wandb", "tensorboard", "swanlab"}:
        return Caution(
            f"azr does not log to {min(others)}, so no logger of this list is used. Name the "
            "others in track.to; metrics.jsonl holds every metric"
        )
    return {"track.to": [name for name in listed(names) if name != "console"]}


def _own_reward(path: str, source: Source) -> Outcome:
    name = source.get("custom_reward_function.name", "compute_score")
    return dict.fromkeys(("dataset.grader", "eval.grader"), f"{path}:{name}")


def _search(searches: bool, source: Source) -> Outcome:
    settings: dict[str, Any] = dict.fromkeys(("dataset.grader", "eval.grader"), "squad")
    if not searches:
        return settings
    lengths = (source.get(f"data.max_{part}_length", 0) for part in ("prompt", "response"))
    return settings | {"tools.use": ["search"], "tools.context_tokens": sum(lengths) or None}


def _with_search(rule: Rule) -> Rule:
    return when(lambda source: source.get("do_search"), rule, "do_search is off")


def _state_masking(masks: bool, source: Source) -> Outcome:
    return "azr does the same" if masks else Caution("azr never trains on a tool's text")


def _offload(_: bool, source: Source) -> Outcome:
    flags = (source.get(f"ARR.actor.fsdp_config.{part}_offload") for part in ("param", "optimizer"))
    return {"learner.cpu_offload": any(flags)}


def _same_as_actor(key: str) -> Rule:
    def rule(value: Any, source: Source) -> Outcome:
        if value != source.get(f"ARR.actor.{key}", value):
            raise RefusedError(f"the critic takes the actor's {key}")
        return "the critic takes the actor's"

    return _with_critic(rule)


def _zero_unless(is_on: object, number: object) -> float:
    if not (isinstance(is_on, int | float) and isinstance(number, int | float)):
        raise TypeError  # reported as a bad value: text such as "no" must not count as on
    if is_on:
        return number
    return 0 if isinstance(number, int) else 0.0  # the key's note shows it as it was typed


def _every(steps: int) -> int:
    return max(0, steps)


KEYS: dict[str, Rule] = {
    "data.train_files": when(
        _selfplay,
        ignored("self-play only counts its rows, for total_epochs"),
        to("dataset.path", by=listed),
    ),
    "data.val_files": if_set(_validation),
    "data.train_batch_size": when(
        _selfplay, to("selfplay.proposer.prompts", "selfplay.solver.tasks"), to("dataset.prompts")
    ),
    "data.max_prompt_length": _prompt_length,
    "azr.*.content_max_length": _prompt_length,
    "data.max_response_length": when(
        _selfplay,
        to("selfplay.proposer.max_tokens", "selfplay.solver.max_tokens", "eval.max_tokens"),
        to("dataset.max_tokens", "eval.max_tokens"),
    ),
    "data.prompt_key": _on_data(to("dataset.prompt_field")),
    "data.shuffle*": _on_data(to("dataset.shuffle")),
    "data.filter_overlong_prompts": _on_data(
        choice("dataset.overlong", {True: "drop", False: "error"})
    ),
    "data.truncation": when(
        lambda s: s.get("data.filter_overlong_prompts"),
        ignored("long prompts are dropped"),
        only("error", otherwise="azr never cuts a prompt"),
    ),
    "data.train_data_num": if_set(_on_data(to("dataset.limit"))),
    "data.val_data_num": if_set(to("eval.limit")),
    "data.seed": if_set(to("run.seed")),
    "data.reward_fn_key": only("data_source"),
    "data.tokenizer": only(None),
    "data.custom_cls.*": only(None, otherwise="write an azr.Environment in its place"),
    "data.trust_remote_code": ignored("the model's own key decides"),
    "data.val_batch_size": ignored("the sampler batches by itself"),
    "data.image_key": ignored("azr trains on text"),
    "data.return_raw_*": ignored(_HOUSEKEEPING),
    "data.*_workers": ignored(_HOUSEKEEPING),
    "ARR.hybrid_engine": only(True, otherwise="set cluster.sampler_devices"),
    "ARR.model.path": _model,
    "ARR.model.pretrained_tokenizer": to("prompt.chat", by=lambda is_base: not is_base),
    "ARR.model.enable_gradient_checkpointing": to("learner.activation_checkpointing"),
    "ARR.model.lora_rank": to("learner.lora.rank"),
    "ARR.model.lora_alpha": to("learner.lora.alpha"),
    "ARR.model.target_modules": to(
        "learner.lora.targets", by=lambda t: [] if t == "all-linear" else t
    ),
    "ARR.model.tokenizer_chat_template": only(None, otherwise="set prompt.template"),
    "ARR.model.trust_remote_code": to("model.trust_remote_code"),
    "ARR.model.external_lib": only(None),
    "ARR.model.override_config": only({}),
    "critic.*save_hf_repo_id": if_set(ignored("the critic is in the actor's checkpoint")),
    "*.save_hf_repo_id": if_set(
        ignored(Caution("azr uploads only if upload.repo and upload.checkpoints are set"))
    ),
    "*.use_remove_padding": ignored("rows are always packed"),
    "*.use_liger": ignored("it changes only the speed"),
    "*.use_torch_compile": ignored("it changes only the speed"),
    "reward_model.enable": only(False, otherwise="azr has no reward model"),
    "reward_model.reward_manager": only("naive", "prime", "batch"),
    **{
        f"reward_model.{theirs}_score": when(
            lambda source: source.get("do_search"), to(f"tools.shaping.{ours}"), only(0)
        )
        for theirs, ours in _SHAPING.items()
    },
    "reward_model.*": ignored("there is no reward model"),
    "critic.optim.lr": _with_critic(to("critic.lr")),
    "critic.model.path": _with_critic(to("critic.path")),
    "critic.cliprange_value": _with_critic(to("critic.clip")),
    "critic.ppo_epochs": _same_as_actor("ppo_epochs"),
    "critic.ppo_mini_batch_size": _same_as_actor("ppo_mini_batch_size"),
    "critic.grad_clip": _same_as_actor("grad_clip"),
    "critic.optim.weight_decay": _same_as_actor("optim.weight_decay"),
    "critic.optim.lr_warmup_steps_ratio": _same_as_actor("optim.lr_warmup_steps_ratio"),
    "critic.optim.warmup_style": _same_as_actor("optim.warmup_style"),
    "critic.*": _with_critic(ignored("the critic is placed and batched as the actor is")),
    "ARR.actor.ppo_mini_batch_size": when(
        _selfplay,
        ignored("the reference implementation overwrites it, and updates once a step"),
        lambda size, s: {"algorithm.mini_batches": -(-s.batch // size)},
    ),
    "ARR.actor.ppo_max_token_len_per_gpu": when(
        lambda s: s.get("ARR.actor.use_dynamic_bsz"),
        to("learner.micro_batch_tokens"),
        "use_dynamic_bsz is off",
    ),
    "*micro_batch_size*": ignored(_BY_TOKENS),
    "*use_dynamic_bsz": ignored(_BY_TOKENS),
    "*max_token_len_per_gpu": ignored(_BY_TOKENS),
    "ARR.actor.grad_clip": to("learner.max_grad_norm"),
    "ARR.actor.clip_ratio": lambda clip, s: {
        "algorithm.clip": s.get("*.clip_ratio_low", clip),
        "algorithm.clip_high": s.get("*.clip_ratio_high", clip),
    },
    "ARR.actor.clip_ratio_low": if_set(to("algorithm.clip")),
    "ARR.actor.clip_ratio_high": if_set(to("algorithm.clip_high")),
    "ARR.actor.clip_ratio_c": to("algorithm.dual_clip"),
    "ARR.actor.loss_agg_mode": to("algorithm.aggregation"),
    "ARR.actor.entropy_coeff": to("algorithm.entropy_bonus"),
    "ARR.actor.ppo_epochs": to("algorithm.epochs"),
    "ARR.actor.use_kl_loss": lambda is_on, s: {
        "algorithm.kl.loss_coef": _zero_unless(is_on, s.get("ARR.actor.kl_loss_coef", 0.001))
    },
    "ARR.actor.kl_loss_coef": _with_kl_loss(to("algorithm.kl.loss_coef")),
    "ARR.actor.kl_loss_type": _with_kl_loss(choice("algorithm.kl.loss_estimator", _KL_ESTIMATORS)),
    "ARR.actor.shuffle": ignored("groups are dealt to mini-batches in turn"),
    "ARR.actor.ulysses_sequence_parallel_size": to("learner.sequence_parallel"),
    "ARR.actor.strategy": only("fsdp", "fsdp2"),
    "ARR.actor.checkpoint.*": ignored("a checkpoint always holds everything"),
    "ARR.actor.optim.lr": to("learner.lr"),
    "ARR.actor.optim.betas": to("learner.betas"),
    "ARR.actor.optim.weight_decay": to("learner.weight_decay"),
    "ARR.actor.optim.lr_warmup_steps": lambda n, _: (
        {"learner.schedule.warmup_steps": n} if n >= 0 else "the ratio decides"
    ),
    "ARR.actor.optim.lr_warmup_steps_ratio": _warmup_ratio,
    "ARR.actor.optim.min_lr_ratio": if_set(to("learner.schedule.floor")),
    "ARR.actor.optim.warmup_style": to("learner.schedule.shape"),
    "ARR.actor.optim.total_training_steps": ignored("verl overwrites it with the run's"),
    "ARR.actor.fsdp_config.param_offload": _offload,
    "ARR.actor.fsdp_config.optimizer_offload": _offload,
    "ARR.actor.fsdp_config.*": ignored("FSDP2 shards each layer over all ranks"),
    "ARR.ref.ref_model_path": if_set(
        when(_has_reference, to("algorithm.kl.reference"), "there is no KL")
    ),
    "ARR.ref.include_ref": ignored("a reference is loaded if a KL term needs one"),
    "ARR.ref.*": ignored("the reference is placed and batched as the actor is"),
    "ARR.rollout.name": choice("sampler", {"vllm": "vllm", "hf": "torch"}),
    "ARR.rollout.temperature": to("sampler.temperature"),
    "ARR.rollout.top_p": to("sampler.top_p"),
    "ARR.rollout.n": _samples,
    "ARR.rollout.n_agent": _samples,
    "ARR.rollout.max_num_seqs": to("sampler.max_sequences"),
    "ARR.rollout.max_model_len": if_set(to("sampler.context_tokens")),
    "ARR.rollout.tensor_model_parallel_size": _on_vllm(to("sampler.tensor_parallel")),
    "ARR.rollout.gpu_memory_utilization": _on_vllm(to("sampler.memory_share")),
    "ARR.rollout.enforce_eager": _on_vllm(to("sampler.vllm.enforce_eager")),
    "ARR.rollout.max_num_batched_tokens": _on_vllm(to("sampler.vllm.max_num_batched_tokens")),
    "ARR.rollout.enable_chunked_prefill": _on_vllm(to("sampler.vllm.enable_chunked_prefill")),
    "ARR.rollout.free_cache_engine": ignored("an engine on a shared GPU sleeps; see sampler.sleep"),
    "ARR.rollout.dtype": ignored("a GPU computes in bfloat16 if it can; see model.precision"),
    "ARR.rollout.val_kwargs.n": to("eval.samples"),
    "ARR.rollout.val_kwargs.top_p": to("eval.top_p"),
    "ARR.rollout.val_kwargs.temperature": lambda t, s: {
        "eval.temperature": _zero_unless(s.get("*.val_kwargs.do_sample", False), t)
    },
    "ARR.rollout.val_kwargs.do_sample": ignored("eval.temperature decides"),
    "ARR.rollout.*top_k": only(-1, 0),
    "ARR.rollout.do_sample": only(True),
    "ARR.rollout.ignore_eos": only(False),
    "ARR.rollout.use_fire_sampling": only(False),
    "ARR.rollout.engine_kwargs.*": only(None, otherwise="set sampler.vllm.NAME=VALUE"),
    "ARR.rollout.*_length": ignored("data.max_prompt_length and max_response_length decide"),
    "ARR.rollout.load_format": ignored(_HOUSEKEEPING),
    "ARR.rollout.disable_log_stats": ignored(_HOUSEKEEPING),
    "algorithm.adv_estimator": _estimator,
    "algorithm.norm_adv_by_std_in_grpo": lambda _, s: _estimator(
        s.get("algorithm.adv_estimator", "grpo"), s
    ),
    "algorithm.gamma": to("algorithm.gamma"),
    "algorithm.lam": _with_critic(to("algorithm.lam")),
    "algorithm.grpo_neg.mean_penalty": to("algorithm.mean_penalty"),
    "algorithm.use_kl_in_reward": lambda _, s: {
        "algorithm.kl.reward_coef": float(_kl_in_reward(s))
    },
    "algorithm.kl_ctrl.kl_coef": _with_kl_reward(to("algorithm.kl.reward_coef")),
    "algorithm.kl_penalty": _with_kl_reward(
        choice("algorithm.kl.reward_estimator", _KL_ESTIMATORS)
    ),
    "algorithm.kl_ctrl.type": _if_adaptive(
        lambda _, s: {"algorithm.kl.target": s.get("*.target_kl", 0.1)}
    ),
    "algorithm.kl_ctrl.target_kl": _if_adaptive(to("algorithm.kl.target")),
    "algorithm.kl_ctrl.horizon": _if_adaptive(to("algorithm.kl.horizon")),
    "algorithm.*rollout_is": to("algorithm.importance", by=lambda level: level or "none"),
    "algorithm.*rollout_is_threshold": to("algorithm.importance_cap"),
    "algorithm.*rollout_is_batch_normalize": only(False),
    "custom_reward_function.path": if_set(_on_data(_own_reward)),
    "custom_reward_function.name": ignored("it goes with custom_reward_function.path"),
    "trainer.total_training_steps": if_set(to("run.steps")),
    "trainer.total_epochs": _epochs,
    "trainer.project_name": _named("track.project"),
    "trainer.experiment_name": _named("track.name"),
    "trainer.default_local_dir": _run_dir,
    "trainer.wandb_run_id": if_set(to("track.id")),
    "trainer.logger": _loggers,
    "trainer.nnodes": lambda n, _: (
        {"cluster.nodes": n} | ({"cluster.address": "auto"} if n > 1 else {})
    ),
    "trainer.n_gpus_per_node": to("cluster.devices_per_node", by=lambda count: max(1, count)),
    "trainer.save_freq": to("run.checkpoint_every", by=_every),
    "trainer.test_freq": to("eval.every", by=_every),
    "trainer.val_before_train": to("eval.at_start"),
    "trainer.val_only": only(False, otherwise="use `azr eval`"),
    "trainer.critic_warmup": when(
        _has_critic, to("critic.warmup_steps", by=lambda step: max(0, step - 1)), only(0, 1)
    ),
    "trainer.resume_mode": choice("run.resume", {"auto": True, "disable": False}),
    "trainer.resume_from_path": only(None, otherwise="azr cannot read verl's checkpoints"),
    "trainer.remove_previous_ckpt_in_save": lambda removes, _: {
        "run.keep_checkpoints": 1 if removes else 1_000_000
    },
    "trainer.max_actor_ckpt_to_keep": to("run.keep_checkpoints", by=lambda n: n or 1_000_000),
    "trainer.max_critic_ckpt_to_keep": ignored("the critic is in the actor's checkpoint"),
    "trainer.del_local_ckpt_after_load": ignored("azr never deletes the checkpoint that it loaded"),
    "trainer.default_hdfs_dir": if_set(ignored(Caution("checkpoints stay in run.dir"))),
    "trainer.log_val_generations": ignored("eval/ holds every validation response"),
    "trainer.balance_batch": ignored("rows are always balanced over ranks"),
    "trainer.ray_wait_register_center_timeout": ignored(_HOUSEKEEPING),
    "trainer.debug": only(False, otherwise="attach a debugger to `python -m azr`"),
    "trainer.debug_port": ignored("there is no remote debugger"),
    "*.hf_token": only(None, otherwise="set HF_TOKEN in the environment, so that no file holds it"),
    "trainer.resume_from_hf.enable": ignored("it goes with the repo ids"),
    "trainer.resume_from_hf.actor_hf_repo_id": if_set(
        when(_resumes_from_hub, to("model.path"), "it is off")
    ),
    "trainer.resume_from_hf.actor_revision": _revision("model.revision"),
    "trainer.resume_from_hf.critic_hf_repo_id": only(None, otherwise="a value head starts afresh"),
    "trainer.resume_from_hf.critic_revision": ignored("it goes with critic_hf_repo_id"),
    # Search-R1's
    "do_search": _search,
    "algorithm.no_think_rl": only(False),
    "max_turns": _with_search(to("tools.turns")),
    "retriever.url": _with_search(to("tools.search.url")),
    "retriever.topk": _with_search(to("tools.search.topk")),
    "data.max_obs_length": _with_search(to("tools.reply_tokens")),
    "data.max_start_length": ignored("azr never cuts a prompt; max_prompt_length decides"),
    "ARR.actor.state_masking": _with_search(_state_masking),
    "algorithm.state_masking.*": ignored("a tool's text is masked by position, not by markers"),
    "_wandb*": ignored("W&B wrote it"),
}
