# The small words that the reader of replies knows, by what they do in a sentence. Case is ignored. A final *
# stands for any ending, and _ for a space. Stored replies are read by these lists, so they are frozen.
#
# A word that means something else in another language is left out, or is given with its neighbour.

# "Answer". Followed by a colon, it opens a field that settles the reply.
answer: >-
  answer answers ans respuesta* resposta* réponse* reponse antwort* risposta antwoord svar svaret vastaus
  odpowiedź odpověď odpoveď odgovor răspuns* válasz cevap cevab* yanıt jawaban* jawapan đáp_án câu_trả_lời
  sagot jibu ответ відповідь отговор* απάντηση תשובה התשובה الإجابة الاجابة الجواب إجابة پاسخ جواب उत्तर जवाब
  উত্তর பதில் விடை సమాధానం คำตอบ ตอบ 答案 正解 答え 解答 回答 정답 답은 답변

# Other words that present an option as the chosen one.
chosen: >-
  correct best_option best_choice best_match closest_option closest_choice closest_match right_option
  right_choice final_option final_choice appropriate_option appropriate_choice my_choice my_option most_likely
  likeliest most_probable most_appropriate I_choose I_pick I_select I_would_choose I_would_pick I_would_select
  I'd_choose I'd_pick I_will_choose I'll_choose go_with is_right is_best is_the_best correcta correcto correta
  correto correcte corretta corretto corect corectă más_probable mais_provável plus_probable più_probabile
  mejor_opción melhor_opção elijo escolho choisis scelgo richtig* korrekt* wahrscheinlichste wähle juist juiste
  rätt riktig* rigtig* oikea oikein vastaus_on poprawn* prawidłow* odpowiedź_to správn* helyes doğru benar
  paling_tepat đúng chọn sahihi правильн* верн* вірн* σωστ* נכונה הנכונה الصحيح* صحيح* صحیح درست सही সঠিক
  ถูกต้อง 正确 正確 最可能 故选 选择 应选 我选 正しい 最も適切 옳은

# What may stand between such a word and the letter: "is", an article, "therefore".
link: >-
  is be are it's its would should must will the a an likely probably clearly therefore thus so hence then es
  está sería será son la el é seria est serait le c'est ist lautet wäre die der das è sarebbe l' de är er jest je
  este az adalah ialah yaitu là ay ang ni это является є е είναι η το היא הוא هي هو ہے است है হল হলো คือ 是 为
  為 应该 应 は が 은 는

# "Option".
option: >-
  option choice letter alternativ* opción opcion opção opzione letra lettre lettera inciso choix buchstabe optie
  vaihtoehto opcja možnost varianta opțiunea seçenek seçeneği şık şıkkı pilihan opsi phương_án lựa_chọn вариант
  варіант επιλογή אפשרות الخيار گزینه विकल्प বিকল্প ข้อ ตัวเลือก 选项 選項 选 選 選択肢 보기 선택지

# "Is", "is the one" and the like, in languages that put them after the letter.
ending: >-
  です である だ となります になります と考えられます と思います 입니다 이다 번 选项 選項 项 है हैं होगा ہے است
  seçeneği* şıkkı* 'dır 'dir 'tır 'tir dır dir ครับ ค่ะ

negation: >-
  not no none neither nor never cannot unable *n't não nao nem nunca tampoco ninguna nenhuma ne pas
  n'est aucune non nicht kein* weder niet geen inte ej ikke ekki ei nie není nu nije değil* olamaz bukan tidak
  không chẳng hindi siyo sio si_sahihi не нет ні δεν όχι לא אינה אינו אין ليس* لا غير نیست نہیں नहीं নয় না
  இல்லை அல்ல కాదు ไม่ 不 非 没 沒 未 无法 ない なく ません 아니 아닙 아닌 아님 않 없

# Words that reject an option, or set it aside.
rejection: >-
  wrong incorrect* false unlikely less_likely least_likely less_probable improbable impossible out exclud*
  eliminat* reject* discard* dismiss* distractor* tempting mistake* misconception except other_than
  anything_but inconsistent incompatible disagree* I_doubt little_evidence worst least_appropriate consider analyze analyse examine think_about look_at incorret* falsa falso erróne* errad* equivocad* descart* exclu* elimina* excepto
  poco_probable menos_probable menos_provável improvável fausse faux mauvaise écart* sauf
  moins_probable peu_probable falsch* ausgeschlossen ausschließen scheidet entfällt unwahrscheinlich*
  außer sbagliat* errat* esclu* onjuist* fout* uitgesloten fel feil forkert väär* błędn*
  niepoprawn* nieprawidłow* wyklucz* nesprávn* špatn* greșit* helytelen hibás rossz yanlış* hatalı salah sai
  loại_trừ mali невер* неправильн* невірн* ошибочн* исключ* маловероятн* λάθος λανθασμέν* שגוי* خاطئ* خطأ مستبعد*
  نستبعد غلط نادرست اشتباه गलत ग़लत ভুল தவறு தவறான తప్పు ผิด 错 錯 误 誤 排除 除外 否定 間違 考えにくい 可能性は低
  오답 틀 제외 배제 ❌ ✗ ✘

# Words that reject the option after them, and not the one before.
instead: >-
  against gegen contre sin_signos sans_signe* rather_than instead_of unlike en_lugar_de en_vez_de em_vez_de au_lieu_de plutôt_que statt anstatt invece_di вместо
  而不是 而非

# Words that make the rest of a sentence a supposition or a second thought.
supposition: >-
  if whether unless suppose supposing had were maybe perhaps might could possibly initially at_first second_best
  second_most next_most next_best runner-up student's your_answer
  another also either example si_la si_el si_fuera si_hubiera quizá* tal_vez podría también otra caso_a se_a
  se_fosse talvez poderia s'il peut-être pourrait wenn falls ob vielleicht könnte auch forse potrebbe misschien
  jeśli gdyby pokud eğer belki jika mungkin nếu если возможно якщо αν ίσως אם אולי إذا لو ربما اگر شاید यदि अगर
  शायद যদি ถ้า อาจ 如果 假如 若 也许 或许 是否 もし かもしれ 만약

conjunction: >-
  or and and/or o u y e ou et oder und oppure en eller och og tai ja lub albo i nebo sau și vagy és veya
  ya_da ve atau dan hoặc hay và или либо и або ή και או أو و یا या अथवा और বা หรือ และ 或 或者 和 与 还是 または
  か と や 또는 혹은 와 과

# Words that open an explanation, in which a negation says nothing about the choice.
reason: >-
  because since although though aunque as which given based due with porque ya_que pues debido pois parce_que car puisque weil denn perché
  poiché omdat eftersom ponieważ protože çünkü karena vì потому так_как поскольку επειδή لأن* زیرا क्योंकि কারণ
  เพราะ เนื่องจาก 因为 因為 由于 なぜなら 왜냐하면

contrast: >-
  but however yet pero sin_embargo mas porém mais cependant aber jedoch sondern sino ma però
  maar ale ancak ama fakat tetapi namun nhưng но однако але αλλά אבל لكن اما लेकिन แต่ 但 然而 而是 しかし ですが
  하지만 그러나

# The lists below are those of `clauses.py`, and came with format version 3.

# Words that only English has.
english: >-
  the and answer answers choice this that it it's which with would likely based shows suggest*
  consistent diagnosis findings because my pick think believe say guess choose select seems appears
  looks matches should must there here from therefore hence thus definitely clearly probably only
  most what is_correct has_a has_an

# English words that deny what follows them in their clause.
doubt: >-
  hard_to difficult_to hardly scarcely nobody refuse* deny doubtful far_from

# Stems that choose the option beside them.
verdict: >-
  elegiría selecciono elijo escolheria выбираю seçiyorum doğrudur bonne 選び 選ぶ 選ん 選択 正答 正しそう 合ってい 適切 適切な 最も適切な 妥当な 適当 妥当 最適 該当 当てはま
  あてはま 可能性が高 可能性が高い 可能性の高い 可能性が最も高 可能性が最も高い 符合题意 符合題意 맞 옳 답 선택 택 고르 고릅 고른 고를 골랐 적절 적합 타당 알맞 가능성이_높 가능성이_가장_높 選擇 我選
  故選 應選 答 合适 合適 符合 恰当 恰當 合理 准确 準確 最佳 对的 對的

# Words and endings that neither choose nor deny. No negation may be made of them.
filler: >-
  to yo mi creo pienso que diría por lo para mí en este esta caso pregunta diagnóstico probable más
  mejor adecuad* eu acho o minha questão mais provável j'ai ma l il s'agit pense diagnostic plus
  meilleure ich meine denke frage diagnose am besten io mia diagnosi più migliore ik het mijn moja
  yang saya paling tepat tôi я мой думаю наиболее вероятн* диагноз ที่ ที่สุด benim bence final
  finale finală endgültige definitiva окончательный النهائية अंतिम मेरा beste melhor лучший はい 私なら
  ここ 今回 もちろん 네 생각에 수_있 그럼 那么 那麼 当然 當然 想 好的 这里 這裡 aquí ici hier qui aqui sí olmalı olmalıdır olur
  olacaktır olabilir होना होनी चाहिए で でしょう だろう であり であろう でございます ます ました した します しました する しょう され さ れ られ
  れる る ると たい いたします なり なる なっ います いる いです べき のみ ね よ 思 思い 思う 思わ 考え 判断 診断 回答 解答 言え いえ でき 最も 一番 おそらく やはり 私
  この この問題 本問 設問 最終 結論 もの ズバリ 以下 通り 的な 的に として 올바른 明らか 自然 고 최종 결론 적 진단 이_문제 내 나 의 最终 结论 诊断 这 這 道 题 題 该
  該 个 個 这个问题 该问题 一定 肯定 显然 顯然 可能 有可能 倾向于 确定 確定 입니다 예요 이에요 에요 이죠 야 다 이며 이고 습니다 합니다 됩니다 겠 하 한 할 했 한다 해요
  아요 어요 인 일 것 것_같 같 생각 판단 사료 보입니다 보인다 봅니다 가장 제일 바로 저 제 的 了 吧 就 才 最 更 即 则 則 我 认为 認為 觉得 覺得 本题 本題 此题 此題
  这题 這題 應 應該 会 會 应当 应是 項

# Words that cannot end a clause, because its verb is still to come.
particle: >-
  ko は が を と に て も の から 은 는 이 가 을 를 로 으로 라고 이라고

# What rejects the option before it, in favour of the one that follows.
replaced: >-
  değil_de ではなく ではなくて では無く でなく でなくて でもなく じゃなく じゃなくて 가_아니라 이_아니라 가_아니고 이_아니고 가_아닌 이_아닌

# "According to", which opens an explanation as a `reason` does.
source: >-
  según selon laut gemäß conforme secondo согласно basándo* basado con_base com_base d'après aufgrund basierend
  in_base berdasarkan dựa судя на_основании 根据 根據 基于 基於 结合 結合 综合 綜合 从 從 通过 经过

# What ends a reason, in languages that give it first.
cause: >-
  için nedeniyle göre के_आधार_पर から ため ので により より 基づき 基づくと 基づいて 踏まえ 踏まえると 総合すると 므로 때문에 보아 볼_때 바탕으로 근거로 종합하면 고려하면

# "Therefore". What comes before it in the sentence is a reason.
therefore: >-
  por_lo_tanto por_tanto por_lo_que por_eso así_que entonces portanto logo donc ainsi par_conséquent daher deshalb
  somit folglich quindi pertanto dus daarom dlatego więc jadi sehingga vậy do_đó поэтому следовательно таким_образом
  итак bu_nedenle dolayısıyla لذلك इसलिए अतः ดังนั้น 所以 因此 因而 故 综上 综上所述 綜上 綜上所述 由此可知 总之 したがって 従って よって つまり
  ゆえに 以上 따라서 그러므로 그래서 즉

# Double negatives.
doubtless: >-
  şüphesiz 間違いありません 間違いない 間違いなく 間違い無い 틀림없 没错 沒錯 无疑 無疑

# Words of one language's lists that deny in another, and the neighbours beside which they do not.
misleading: >-
  ni
harmless: >-
  jibu_ni sahihi_ni
