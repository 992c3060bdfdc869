"""Per-language word lists: function words, definition patterns and course boilerplate.

Every field is a list of lower-case words. An underscore joins the words of a phrase.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Grammar:
    """One language's word lists. If they are empty, mining uses only frequencies and headings."""

    function_words: str = ""  # never part of a concept name
    articles: str = ""
    definite_articles: str = ""  # may refer to one instance
    clause_openers: str = ""  # may come before the subject of a definition
    connectors: str = ""  # may occur inside a name: "center of mass"
    prepositions: str = ""
    verb_markers: str = ""
    idioms: str = ""  # their last word counts as a function word
    boilerplate_words: str = ""  # course boilerplate: "video", but not "video compression"
    generic_words: str = ""  # rarely a name alone: "section", but not "cross section"
    copulas: str = ""  # TERM is a ...
    defining_patterns: str = ""  # TERM refers to ...
    naming_patterns: str = ""  # ... is called TERM
    weak_naming_patterns: str = ""  # may name an instance: "a file called data"
    name_explanations: str = ""  # about the name, not about its meaning
    anaphors: str = ""  # start a sentence that refers to the previous one
    remark_markers: str = ""  # after a copula, start a remark, not a definition
    suffixes: str = ""  # inflectional; English uses the matcher's plural rules instead
    elisions: str = ""  # written with an apostrophe, against the next word

    def list_stop_words(self) -> list[str]:
        """Return the words that are never a concept name."""
        word_lists = (self.function_words, self.articles, self.connectors, self.prepositions)
        return " ".join([*word_lists, self.verb_markers]).split()


_ENGLISH = Grammar(
    function_words="""
        about above according across actually after again against ah ain't all almost along already
        alright also although always am among and another any anybody anyone anything anyway are
        aren't around as away basically be because become becomes been before behind being below
        beside besides beyond both but called can't cannot certain consider did didn't do does
        doesn't doing done down during eg either else enough especially essentially etc even ever
        every everybody everyone everything exactly except few fewer finally following follows
        further get gets getting give given gives go goes going gonna got gotta guy guys had has
        have haven't having he hello hence her here hers herself hey hi him himself his hmm how
        however ie if indeed instead is isn't it itself just kinda know knowing known later least
        less let let's like likely look looking looks lot lots made make makes making many maybe me
        merely mine more most much myself need needed needs neither never next no nobody none nor
        not nothing now off often oh ok okay once one ones only onto or other others otherwise ours
        ourselves out own per perhaps please pretty previous probably quite rather really recall
        said same say saying says see seem seems seen several shall she show showing shown shows
        similarly simply since so some somebody somehow someone something sometimes somewhat soon
        still such suppose sure take taken takes taking tell tells than thank thanks that them
        themselves then there thereby therefore these they think those though throughout thus today
        together too toward towards try trying two three four five six seven eight nine ten
        typically uh um unless until up upon us use used uses using usually various versus very via
        vs wanna want wanted wants was wasn't welcome well were what whatever when whenever where
        whereas wherever whether which while who whom whose why within without won't yeah yep yes
        yet yours yourself what's that's it's there's here's he's she's who's
    """,
    articles="a an the this each its their our your my",
    definite_articles="the each its their our your my",
    clause_openers="so now basically well okay",
    idioms="""
        with_respect from_scratch for_instance in_essence in_terms in_order in_practice in_addition
        in_principle in_theory in_contrast by_default by_hand in_mind in_turn other_hand makes_sense
        make_sense
    """,
    connectors="of",
    prepositions="in on for with by from at into between through under over",
    verb_markers="to we you i can could will would should must may might don't we'll you'll i'll",
    boilerplate_words="""
        additional announcement answer applause assignment attendance available bad bye certificate
        chapter click course deadline different discussion download easy entire exam example
        exercise explain faq forum fun grading great guide help homework hour important inaudible
        instructor interesting intro introduction lab laughter learner lecture lesson midterm nice
        notice objective office outline overview possible prerequisite professor quick quiz ready
        recap ref review session slide specific student stuff submission submit subscribe summary
        syllabus takeaway talk teacher textbook thing tip today's topic transcript tutorial video
        watch webinar week welcome workshop
    """,
    generic_words="""
        able activity amount approach appropriate article basic best better big bit board book
        bottom break bunch button calculate case check choose class come common complete concept
        conclusion content correct couple credit day definition description detail determine due
        documentation email end explanation fact feedback figure final find first free general goal
        good grade idea information instruction item key kind large last learn learning left link
        little main material minute module music name new note number online original outcome page
        paper part participant particular people person place practice presentation problem question
        read reading real reference related requirement resource result right second section short
        side similar simple single situation small solution solve sort start step strategy study
        table term text third top type understand understanding unit value version way whole write
        year
    """,
    copulas="is_a is_an is_the is_any are_the is_just_a is_simply_a is_simply_the is_basically_a",
    defining_patterns="""
        is_defined_as are_defined_as is_defined_to_be refers_to refer_to stands_for
    """,
    naming_patterns="""
        is_called are_called also_called ,_called (_called often_called sometimes_called it's_called
        that's_called what's_called known_as termed referred_to_as we_call we_call_this
        we_call_these we_define
    """,
    weak_naming_patterns="called",
    name_explanations="why_it's_called why_it_is_called why_they_are_called",
    anaphors="this these that it they such",
    remark_markers="""
        very really pretty quite bit little lot good great nice same only most best first next last
        one important useful bad big key easiest result answer following example case way reason
        perfectly whole default terrific perfect excellent #
    """,
)

_CHINESE = Grammar(
    function_words="""
        的 地 得 了 着 过 是 在 有 和 与 或 及 等 为 以 于 对 把 被 将 从 到 由 中 上 下 也 都 就 不
        这 那 其 之 所 可 能 会 要 个 来 去 说 看 讲 用 做 使 让 叫 称 即 则 时 后 前 人 指
        可以 可能 能够 需要 应该 必须 进行 使用 利用 得到 具有 存在 成为 作为 表示 认为 知道 看到
        没有 就是 不是 还有 包括 给出 出现 发现 提出 属于 叫做 称为 称作 称之为 所谓 是指 指的是
        定义为 大家 时候 东西 一下 不同 相同 一般 通常 所有 任何 任意 一定 例如 比如 来说 看看
        有关 无关 等于 取决于
    """,
    articles="的 一个 一种 这个 这种 该 每个",
    prepositions="在 对 由 与 和 把 对于 关于",
    verb_markers="我们 你 可以 要 会 能 不 来 被 所",
    boilerplate_words="""
        课程 课 节 章 本章 本节 视频 同学 同学们 老师 学生 作业 测验 考试 练习 习题 例题 例子 内容
        介绍 讨论 总结 小结 复习 答案 谢谢 欢迎 下节课 这节课 意思 英语 重要 主要
    """,
    generic_words="""
        问题 学习 部分 情况 方法 方式 结果 过程 概念 定义 基本 简单 研究 知识 地方 方面 形式 应用
    """,
    copulas="是 就是 是一种 是一个",
    defining_patterns="是指 指的是 定义为",
    naming_patterns="称为 叫做 称作 称之为 所谓 叫作 简称",
    anaphors="这 它 这个 这种 这些 那",
    remark_markers="不 很 非常 什么 在 这 这样 这个 我们 可以 由 否 因为",
)

GRAMMARS = {
    "en": _ENGLISH,
    "zh": _CHINESE,
    "es": Grammar(
        function_words="vamos veremos podemos tenemos siguiente próximo entonces cada hola llama",
        articles="el la los las un una unos unas este esta su sus al",
        connectors="de del",
        prepositions="en con por para entre sobre",
        verb_markers="se que no nos",
        boilerplate_words="""
            vídeo video curso lección clase capítulo sección módulo semana tema ejemplo ejercicio
            pregunta respuesta cuestionario examen tarea foro resumen introducción estudiante caso
        """,
        copulas="es_un es_una es_el es_la son_los son_las",
        defining_patterns="se_define_como se_refiere_a consiste_en",
        naming_patterns="llama llaman llamado llamada llamamos denomina denominan conoce_como",
        anaphors="esto este esta estos estas eso",
        suffixes="es s e",
    ),
    "pt": Grammar(
        function_words="vamos veremos podemos temos seguinte próximo próxima então cada olá",
        articles="o a os as um uma este esta seu sua no na nos nas ao",
        connectors="de do da dos das",
        prepositions="em com por para entre sobre",
        verb_markers="se que não",
        boilerplate_words="""
            vídeo curso aula lição capítulo seção módulo semana exemplo exercício pergunta resposta
            questionário prova tarefa fórum resumo introdução aluno caso
        """,
        copulas="é_um é_uma é_o é_a são_os são_as",
        defining_patterns="é_definido_como é_definida_como consiste_em",
        naming_patterns="chamado chamada chamado_de chamada_de chamamos_de denominado denominada",
        anaphors="isto isso este esta esse essa",
        suffixes="ões ão es s e",
    ),
    "fr": Grammar(
        function_words="allons verrons pouvons avons suivant suivante prochaine chaque bonjour",
        articles="le la les l' un une ce cet cette ces son sa ses notre votre au aux",
        connectors="de d' du des",
        prepositions="en dans avec par pour entre sur",
        verb_markers="se s' qui ne nous vous on il je",
        boilerplate_words="""
            vidéo cours leçon chapitre section module semaine exemple exercice question réponse quiz
            examen devoir forum résumé introduction étudiant cas chose
        """,
        copulas="est_un est_une est_le est_la est_l' sont_des sont_les",
        defining_patterns="désigne est_défini_comme est_définie_comme consiste_à",
        naming_patterns="appelle appelé appelée appelés appelées appelons nomme",
        anaphors="ceci cela ce c' cette ces",
        suffixes="s x",
        elisions="c d j l m n s t qu jusqu lorsqu puisqu",
    ),
    "it": Grammar(
        function_words="vedremo vediamo possiamo abbiamo seguente prossimo prossima ogni ciao",
        articles="il lo la i gli le l' un uno una un' questo questa nel nella al alla all' nell'",
        connectors="di d' del della dei delle degli dell'",
        prepositions="in con per tra su da",
        verb_markers="si che non",
        boilerplate_words="""
            video corso lezione capitolo sezione modulo settimana esempio esercizio domanda risposta
            quiz esame compito forum riassunto introduzione studente caso
        """,
        copulas="è_un è_uno è_una è_un' è_il è_la è_l'",
        defining_patterns="è_definito_come è_definita_come consiste_in",
        naming_patterns="chiama chiamato chiamata chiamiamo detto detta si_definisce",
        anaphors="questo questa ciò",
        suffixes="a e i o",
        elisions="c d l un all dall dell nell sull quest",
    ),
    "de": Grammar(
        function_words="nächsten nächste folgenden folgende sehen schauen jede jeder jedes hallo",
        articles="der die das den dem des ein eine einen einem einer eines im zum zur diese dieser",
        prepositions="in mit von für zwischen auf durch aus",
        verb_markers="zu wir man sie ich",
        boilerplate_words="""
            video kurs lektion vorlesung kapitel abschnitt modul woche beispiel übung aufgabe frage
            antwort quiz prüfung klausur forum zusammenfassung einführung fall
        """,
        copulas="ist_ein ist_eine ist_der ist_die ist_das sind_die",
        defining_patterns="bezeichnet ist_definiert_als versteht_man",
        naming_patterns="heißt heißen nennt_man nennen_wir sogenannte sogenannten",
        anaphors="das dies diese dieser dieses",
        suffixes="en er es em e n s",
    ),
    "nl": Grammar(
        function_words="volgende elke hallo",
        articles="de het een deze dit",
        prepositions="in met van voor tussen op door",
        verb_markers="te we je ik",
        boilerplate_words="video cursus les hoofdstuk week voorbeeld oefening opdracht vraag "
        "antwoord toets",
        copulas="is_een is_de is_het",
        naming_patterns="heet noemen_we zogenaamde",
        anaphors="dit dat deze",
        suffixes="en e s",
    ),
    "ru": Grammar(
        function_words="следующем следующий рассмотрим давайте является каждый который называется",
        boilerplate_words="""
            видео курс урок лекция глава раздел неделя пример задание вопрос ответ тест экзамен
        """,
        copulas="—_это –_это -_это",
        defining_patterns="представляет_собой определяется_как",
        naming_patterns="называется называются называют",
        anaphors="это этот эта такой такая",
        suffixes="""
            иями ями ами ого его ому ему ыми ими ией иях ии ия ию ие ий ая яя ое ее ые ый ой ей ую
            ых их ым им ом ем ов ев ам ям ах ях ью а я о е ы и у ю ь
        """,
    ),
    "ko": Grammar(suffixes="에서 으로 이란 은 는 이 가 을 를 의 에 와 과 로"),
}
