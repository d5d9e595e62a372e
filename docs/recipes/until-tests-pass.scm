;; When the model thinks that it is done, run the tests, and send it back to work while they fail.
(define-setting test-command "make test" "The command that must pass.")
(define-setting test-rounds 5 "How often the model is sent back.")

(advise! 'run 'around 'until-tests-pass
  (lambda (run text)
    (let again ([result (run text)] [rounds test-rounds])
      (let ([tests (and (equal? (ref result 'outcome) "completed") (call-tool 'bash (hash 'command test-command)))])
        (cond
          [(not (ref tests 'error?)) result]
          [(zero? rounds) (error "the tests still fail")]
          [else (again (run (string-append "The tests fail. Mend that.\n" (ref tests 'content))) (- rounds 1))])))))
