;; After a session's first turn, a cheap model gives it a title.
(define-setting naming-model #f "The provider/id that names sessions; #false is the session's own model.")

(advise! 'run 'around 'session-name
  (lambda (run text)
    (let* ([first? (null? (transcript))]
           [result (run text)])
      (when (and first? (equal? (ref result 'outcome) "completed"))
        (rename! (complete (string-append "Name this task in three words:\n" (ref result 'text))
                           #:system "Be terse." #:model naming-model)))
      result)))
